"""Upgrades of the states of drift."""
