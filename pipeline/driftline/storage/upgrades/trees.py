"""Upgrades of the states of trees."""
