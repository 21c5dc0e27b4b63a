"""The plain ways to compute what fundusbench computes. Tests check that each gives our result."""
