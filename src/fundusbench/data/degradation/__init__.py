"""Ways to spoil or alter a clean photograph."""
