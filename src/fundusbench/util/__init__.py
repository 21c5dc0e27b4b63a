"""Small helpers that know nothing of retinas."""
