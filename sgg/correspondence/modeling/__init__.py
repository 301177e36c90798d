"""The flow networks and their losses."""
