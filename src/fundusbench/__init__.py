"""A reproducible benchmark for retinal fundus image enhancement."""
