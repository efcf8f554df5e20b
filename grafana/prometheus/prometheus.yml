global:
  scrape_interval: 5s
  scrape_timeout: 4s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: driftline-exporter
    static_configs:
      - targets: ["exporter:9464"]

  # One address for each replica.
  - job_name: driftline-worker
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 9464
        refresh_interval: 10s
