"""From boxes and poses to fruit on trees."""
