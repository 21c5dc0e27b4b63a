"""Running one job: its context, the store of models, digests of code, locks and devices."""
