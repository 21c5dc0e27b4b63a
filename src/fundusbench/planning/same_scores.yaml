# Digests of measuring code, each with an earlier one that gives the same scores but for rounding. They let
# packs outlive an upgrade.
#
# tests/test_packs.py fails if the published pack would no longer join a run, and prints both digests. If your
# edit leaves the scores as they were, add them here. If it changes them, run `laptop` and pack it again.

80d982c3610dc3e2: ab98bcd58e1686cc  # fid
bd14673ae87674af: 8cc0f5870ac8e730  # grading
d6dfcaabd3445465: 9502597161a5a8a6  # kid
f00235bdb88b72ca: 6aafc4a50449248f  # lpips
f719e1d6c394e6c8: 33b4f854b2f773d1  # quality
