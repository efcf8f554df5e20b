"""Predictions that keep up with a changing stream, and an account of what changed."""
