"""Packs: finished runs as one file, which holds no photograph and which others need not trust."""
