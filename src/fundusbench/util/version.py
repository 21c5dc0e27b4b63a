"""The build reads the version from here. A job's environment has no installed copy that it could ask."""

VERSION = "0.2.0"  # as in CITATION.cff and CHANGELOG.md, which a test checks
