"""Evolving fuzzy pattern trees."""
