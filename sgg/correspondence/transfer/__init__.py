"""Carrying annotations from one photo to others with a trained flow network."""
