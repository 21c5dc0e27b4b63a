"""Networks that several methods or tasks share."""
