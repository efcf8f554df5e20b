"""Upgrades of the states of flora."""
