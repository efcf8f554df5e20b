# promtool test rules grafana/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a drift of the serving learner pages with its sentence, then clears
    interval: 1m
    input_series:
      - series: driftline_drifts_total{pipeline="p", kind="concept", phase="detected", learner="a", role="serving"}
        values: 0x4 1x20
      - series: driftline_drifts_total{pipeline="p", kind="concept", phase="recovered", learner="a", role="serving"}
        values: 0x14 1x10
      - series: driftline_drifts_total{pipeline="p", kind="concept", phase="detected", learner="b", role="challenger"}
        values: 0+1x25
      - series: driftline_drift_timestamp_seconds{pipeline="p", kind="concept", phase="detected", learner="a", summary="Older."}
        values: -9000x25
      - series: driftline_drift_timestamp_seconds{pipeline="p", kind="concept", phase="detected", learner="a", summary="Error rose."}
        values: -8000x5 stale # the exporter is restarting
    alert_rule_test:
      - { alertname: DriftlineConceptDrift, eval_time: 4m }
      - alertname: DriftlineConceptDrift
        eval_time: 6m
        exp_alerts:
          - exp_labels: { pipeline: p, kind: concept, learner: a, severity: critical }
            exp_annotations: { summary: "p: concept drift.", description: Error rose. }
      - { alertname: DriftlineConceptDrift, eval_time: 16m }
      - { alertname: DriftlineDataDrift, eval_time: 6m }

  - name: a feature drift warns, and a gap in scrapes does not repeat it
    interval: 1m
    input_series:
      - series: driftline_drifts_total{pipeline="p", kind="feature", phase="detected"}
        values: 0x4 1x9 stale _ 1x5
      - series: driftline_drift_timestamp_seconds{pipeline="p", kind="feature", phase="detected", summary="Median rose."}
        values: -8000x25
    alert_rule_test:
      - alertname: DriftlineDataDrift
        eval_time: 6m
        exp_alerts:
          - exp_labels: { pipeline: p, kind: feature, severity: warning }
            exp_annotations: { summary: "p: feature drift.", description: Median rose. }
      - { alertname: DriftlineDataDrift, eval_time: 18m }

  - name: a drift from before the first scrape still alerts
    interval: 1m
    input_series:
      - { series: 'driftline_learner_info{pipeline="p", learner="a", role="serving"}', values: 1x10 }
      - { series: 'driftline_drift_timestamp_seconds{pipeline="p", kind="concept", phase="detected", learner="a", summary="Rose."}', values: 0x10 }
      - { series: 'driftline_drift_timestamp_seconds{pipeline="p", kind="concept", phase="detected", learner="b", summary="Rose too."}', values: 0x10 }
    alert_rule_test:
      - alertname: DriftlineConceptDrift
        eval_time: 1m
        exp_alerts:
          - exp_labels: { pipeline: p, kind: concept, learner: a, severity: critical }
            exp_annotations: { summary: "p: concept drift.", description: Rose. }
      - { alertname: DriftlineConceptDrift, eval_time: 6m }

  - name: only a model that loses on both measures, over enough labels, is below its baseline
    interval: 1m
    input_series:
      - { series: 'driftline_scored_total{pipeline="bad", learner="a", role="serving"}', values: 0+100x30 }
      - { series: 'driftline_correct_total{pipeline="bad", learner="a", role="serving"}', values: 0+60x30 }
      - { series: 'driftline_class_actual_total{pipeline="bad", learner="a", role="serving", class="x"}', values: 0+100x30 }
      - { series: 'driftline_class_correct_total{pipeline="bad", learner="a", role="serving", class="x"}', values: 0+60x30 }
      - { series: 'driftline_scored_total{pipeline="bad", learner="majority", role="baseline"}', values: 0+100x30 }
      - { series: 'driftline_correct_total{pipeline="bad", learner="majority", role="baseline"}', values: 0+80x30 }
      - { series: 'driftline_class_actual_total{pipeline="bad", learner="majority", role="baseline", class="x"}', values: 0+100x30 }
      - { series: 'driftline_class_correct_total{pipeline="bad", learner="majority", role="baseline", class="x"}', values: 0+80x30 }

      - { series: 'driftline_scored_total{pipeline="rare", learner="a", role="serving"}', values: 0+100x30 }
      - { series: 'driftline_correct_total{pipeline="rare", learner="a", role="serving"}', values: 0+90x30 }
      - { series: 'driftline_class_actual_total{pipeline="rare", learner="a", role="serving", class="fraud"}', values: 0+1x30 }
      - { series: 'driftline_class_correct_total{pipeline="rare", learner="a", role="serving", class="fraud"}', values: 0+1x30 }
      - { series: 'driftline_scored_total{pipeline="rare", learner="majority", role="baseline"}', values: 0+100x30 }
      - { series: 'driftline_correct_total{pipeline="rare", learner="majority", role="baseline"}', values: 0+99x30 }
      - { series: 'driftline_class_actual_total{pipeline="rare", learner="majority", role="baseline", class="fraud"}', values: 0+1x30 }
      - { series: 'driftline_class_correct_total{pipeline="rare", learner="majority", role="baseline", class="fraud"}', values: 0x30 }

      - { series: 'driftline_scored_total{pipeline="few", learner="a", role="serving"}', values: 0+10x30 }
      - { series: 'driftline_correct_total{pipeline="few", learner="a", role="serving"}', values: 0+6x30 }
      - { series: 'driftline_class_actual_total{pipeline="few", learner="a", role="serving", class="x"}', values: 0+10x30 }
      - { series: 'driftline_class_correct_total{pipeline="few", learner="a", role="serving", class="x"}', values: 0+6x30 }
      - { series: 'driftline_scored_total{pipeline="few", learner="majority", role="baseline"}', values: 0+10x30 }
      - { series: 'driftline_correct_total{pipeline="few", learner="majority", role="baseline"}', values: 0+8x30 }
      - { series: 'driftline_class_actual_total{pipeline="few", learner="majority", role="baseline", class="x"}', values: 0+10x30 }
      - { series: 'driftline_class_correct_total{pipeline="few", learner="majority", role="baseline", class="x"}', values: 0+8x30 }
    alert_rule_test:
      - { alertname: DriftlineBelowBaseline, eval_time: 8m }
      - alertname: DriftlineBelowBaseline
        eval_time: 25m
        exp_alerts:
          - exp_labels: { pipeline: bad, severity: critical }
            exp_annotations: { summary: "bad: the model is 20% below a baseline." }

  - name: stopped, orphaned and stuck pipelines are stalled, but idle and busy ones are not
    interval: 1m
    input_series:
      - { series: 'driftline_up{pipeline="stopped"}', values: 1x4 0x10 }
      - { series: 'driftline_silent_slots{pipeline="orphaned"}', values: 0x4 3x10 }
      - { series: 'driftline_stalled_seconds{pipeline="stuck", slot="0"}', values: 0x3 60+60x11 }
      - { series: 'driftline_stalled_seconds{pipeline="idle", slot="0"}', values: 0x15 }
      - { series: 'driftline_stalled_seconds{pipeline="busy", slot="0"}', values: 0 2 0 30 1x11 }
    alert_rule_test:
      - { alertname: DriftlineStalled, eval_time: 6m }
      - alertname: DriftlineStalled
        eval_time: 10m
        exp_alerts:
          - exp_labels: { pipeline: stopped, severity: critical }
            exp_annotations: { summary: "stopped: workers are silent, or have records and commit none." }
          - exp_labels: { pipeline: orphaned, severity: critical }
            exp_annotations: { summary: "orphaned: workers are silent, or have records and commit none." }
          - exp_labels: { pipeline: stuck, severity: critical }
            exp_annotations: { summary: "stuck: workers are silent, or have records and commit none." }

  - name: an exporter that stays down pages, and a restart does not
    interval: 1m
    input_series:
      - { series: 'up{job="driftline-exporter", instance="e:9464"}', values: 1 0 1 1 0x10 }
    alert_rule_test:
      - { alertname: DriftlineExporterDown, eval_time: 5m }
      - alertname: DriftlineExporterDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: { job: driftline-exporter, instance: "e:9464", severity: critical }
            exp_annotations: { summary: "e:9464 does not answer, so no other alert can fire." }

  - name: lag alerts when it grows, and not when a backlog drains or it is a moment's work
    interval: 1m
    input_series:
      - { series: 'driftline_lag{pipeline="slow", slot="0", stage="input"}', values: 0+10000x20 }
      - { series: 'driftline_events_total{pipeline="slow"}', values: 0+6000x20 }
      - { series: 'driftline_lag{pipeline="slow-log", slot="0", stage="log"}', values: 0+1000x20 }
      - { series: 'driftline_events_total{pipeline="slow-log"}', values: 0+6000000x20 }
      - { series: 'driftline_lag{pipeline="draining", slot="0", stage="input"}', values: 900000-10000x20 }
      - { series: 'driftline_events_total{pipeline="draining"}', values: 0+20000x20 }
      - { series: 'driftline_lag{pipeline="fast", slot="0", stage="input"}', values: 2000+100x20 }
      - { series: 'driftline_events_total{pipeline="fast"}', values: 0+6000000x20 }
    alert_rule_test:
      - { alertname: DriftlineLagGrowing, eval_time: 8m }
      - alertname: DriftlineLagGrowing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { pipeline: slow, severity: warning }
            exp_annotations: { summary: "slow: lag is 150k and growing." }
          - exp_labels: { pipeline: slow-log, severity: warning }
            exp_annotations: { summary: "slow-log: lag is 15k and growing." }

  - name: the first dead letter warns, with its reason
    interval: 1m
    input_series:
      - { series: 'driftline_dead_letters_total{pipeline="p", reason="malformed"}', values: 0x4 1x20 }
    alert_rule_test:
      - { alertname: DriftlineDeadLetters, eval_time: 4m }
      - alertname: DriftlineDeadLetters
        eval_time: 6m
        exp_alerts:
          - exp_labels: { pipeline: p, reason: malformed, severity: warning }
            exp_annotations: { summary: "p: records go to dead letters (malformed)." }
      - { alertname: DriftlineDeadLetters, eval_time: 20m }

  - name: missing labels page for as long as they are missing, and an untrimmed log warns
    interval: 1m
    input_series:
      - { series: 'driftline_labels_missing{pipeline="p"}', values: 0x4 1x20 0x5 }
      - { series: 'driftline_untrimmed_slots{pipeline="p"}', values: 0 1 0 1x20 }
    alert_rule_test:
      - { alertname: DriftlineLabelsMissing, eval_time: 4m }
      - alertname: DriftlineLabelsMissing
        eval_time: 24m
        exp_alerts:
          - exp_labels: { pipeline: p, severity: critical }
            exp_annotations: { summary: "p: labels have stopped, or meet no event. Nothing is learned." }
      - { alertname: DriftlineLabelsMissing, eval_time: 28m }
      - { alertname: DriftlineLogNotTrimmed, eval_time: 7m }
      - alertname: DriftlineLogNotTrimmed
        eval_time: 9m
        exp_alerts:
          - exp_labels: { pipeline: p, severity: warning }
            exp_annotations: { summary: "p: the broker does not trim the log, which will fill its disk." }
