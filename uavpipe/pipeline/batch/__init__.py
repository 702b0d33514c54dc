"""`uavpipe batch`. Its own process stays light: flights are counted in another, which may die without harm."""
