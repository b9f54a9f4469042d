"""Frozen models: descriptors in; a place on the map and a score for each genre out."""
