"""Seeded synthetic streams whose concepts drift."""
