"""What an orthomosaic shows: where its pixels lie, the ground that it covers, and its crowns."""
