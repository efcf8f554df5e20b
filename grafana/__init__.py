"""The source of the dashboards. `python -m grafana.build` writes their JSON."""
