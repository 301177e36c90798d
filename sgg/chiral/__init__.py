"""Chirality-equivariant layers."""
