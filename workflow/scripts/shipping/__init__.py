"""The parts of ship_relight.py. No method in the tables uses any of them."""
