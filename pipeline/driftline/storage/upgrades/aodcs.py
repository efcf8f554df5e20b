"""Upgrades of the states of aodcs."""
