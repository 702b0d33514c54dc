"""Which tree is which: laying the crowns that a group of photos found on trees that are already known."""
