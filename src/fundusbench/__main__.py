"""`python -m fundusbench`."""

from fundusbench.cli import main

main()
