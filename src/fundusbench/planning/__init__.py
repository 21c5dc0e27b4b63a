"""From the config to a list of jobs. Nothing here imports torch, NumPy or pandas."""
