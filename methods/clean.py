"""Control: the photograph before degradation. This is the ceiling for segmentation."""

from fundusbench.methods import identity

META = {"label": "Clean original", "supervision": "reference"}


class Method(identity.Method):
    """A reference method is handed the clean images, so it has only to pass them on."""
