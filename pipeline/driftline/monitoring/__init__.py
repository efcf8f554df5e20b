"""Metric definitions, and the exporter that serves them to Prometheus."""
