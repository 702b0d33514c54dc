"""Ground and canopy heights from overlapping photos or a supplied raster, and the crowns in them."""
