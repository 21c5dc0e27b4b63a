"""From the description of a data set to the list of its photographs, each in its part."""
