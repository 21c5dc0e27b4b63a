"""Networks, losses and pretrained weights that several methods or tasks share."""
