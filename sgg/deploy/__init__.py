"""Devices, precision and faster layers, applied to a model from outside."""
