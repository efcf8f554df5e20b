"""Upgrades of the states of instances."""
