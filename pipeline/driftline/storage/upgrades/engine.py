"""Upgrades of the states of engine."""
