"""Bytes and files to typed columns."""
