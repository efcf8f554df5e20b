"""Detectors that say when a stream changed, and the sentences that say how."""
