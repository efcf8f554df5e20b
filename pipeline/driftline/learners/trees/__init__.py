"""Hoeffding trees in flat arrays."""
