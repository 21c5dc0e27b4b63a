"""Picture files: telling their format, decoding and encoding them. `data/images.py` is the way in."""
