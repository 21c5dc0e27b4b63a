"""A job's environment holds no copy of the package, so it cannot ask the installer."""

VERSION = "0.1.0"  # as in pyproject.toml and CITATION.cff, which a test checks
