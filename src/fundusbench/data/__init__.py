"""Photographs: reading, cropping, degrading, splitting and storing them."""
