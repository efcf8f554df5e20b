# docker compose up                                  the demo; Grafana is on http://localhost:3000
# DRIFTLINE_CONFIG=./mine.toml docker compose up     your own cluster; see docs/compose.md
name: driftline

x-demo-only: &demo-only
  file: docker/demo-switch.yml
  service: demo${DRIFTLINE_CONFIG:+-off}

x-driftline: &driftline
  build: .
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-pipeline: &pipeline
  <<: *driftline
  extends:
    file: docker/demo-switch.yml
    service: pipeline${DRIFTLINE_CONFIG:+-own}
  environment:
    DRIFTLINE_HOST: 0.0.0.0
    DRIFTLINE_PORT: "9464"
    DEMO_BROKERS: kafka:19092
  configs:
    - source: pipeline
      target: /etc/driftline/pipeline.toml
  volumes:
    - type: bind
      source: ${DRIFTLINE_FILES:-./docker}
      target: /etc/driftline/files
      read_only: true
  depends_on:
    generator:
      condition: service_healthy
      required: false

services:
  kafka:
    extends: *demo-only
    image: apache/kafka:4.3.2
    hostname: kafka
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    environment:
      CLUSTER_ID: ZHJpZnRsaW5lLWRlbW8hIQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:29093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: CONTROLLER://:29093,INTERNAL://:19092,HOST://:9092
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT,HOST:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      # The generator never stops: keep its topics from filling the disk. By size and not by age,
      # so that no event expires unread while the stack is stopped.
      KAFKA_LOG_RETENTION_MS: -1
      KAFKA_LOG_RETENTION_BYTES: 536870912
      KAFKA_LOG_SEGMENT_BYTES: 67108864
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka-data:/var/lib/kafka/data"]
    healthcheck:
      test: /opt/kafka/bin/kafka-broker-api-versions.sh --bootstrap-server kafka:19092 >/dev/null
      interval: 10s
      timeout: 15s
      retries: 12
      start_period: 20s

  generator:
    <<: *driftline
    extends: *demo-only
    command: >-
      generate payments --brokers kafka:19092 --topic payments --rate 500 --noise 0.01
      --labels-topic payment-labels --label-delay 50
    depends_on:
      kafka:
        condition: service_healthy
    healthcheck:
      # The workers wait for this: the second of its two topics is there.
      test:
        - CMD
        - python
        - -c
        - >-
          from driftline.streaming.probe import connect;
          connect({'bootstrap.servers': 'kafka:19092'}, ['payment-labels'])
      interval: 10s
      timeout: 15s
      start_period: 30s

  worker:
    <<: *pipeline
    command: run /etc/driftline/pipeline.toml
    stop_grace_period: 60s
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen('http://127.0.0.1:9464/health', timeout=4)
      interval: 10s
      start_period: 120s

  exporter:
    <<: *pipeline
    command: exporter /etc/driftline/pipeline.toml
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen('http://127.0.0.1:9464/metrics', timeout=4)
      interval: 10s
      start_period: 30s

  prometheus:
    image: prom/prometheus:v3.15.1
    restart: unless-stopped
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./grafana/prometheus:/etc/prometheus:ro
      - prometheus-data:/prometheus
    healthcheck:
      test: [CMD, promtool, check, ready]
      interval: 10s
      start_period: 30s

  grafana:
    image: grafana/grafana:13.2.4
    restart: unless-stopped
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    environment:
      # Anyone on this machine may look. There is no account, so there is no password to guess.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/driftline/dashboards/overview.json
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/driftline/dashboards:ro
    depends_on:
      prometheus:
        condition: service_healthy
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 60s

configs:
  pipeline:
    file: ${DRIFTLINE_CONFIG:-./docker/demo.toml}

volumes:
  kafka-data: {}
  prometheus-data: {}
