"""Fidelity of images, and the statistics of scores."""
