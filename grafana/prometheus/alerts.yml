# docs/alerts.md says what to do about each.
groups:
  - name: driftline-drift
    rules:
      # The timestamp catches a drift that came before the counter was first scraped.
      - alert: DriftlineConceptDrift
        expr: >-
          max by (pipeline, kind, learner) (
            increase(driftline_drifts_total{kind="concept", phase="detected", role="serving"}[5m]) > 0
            or abs(time() - driftline_drift_timestamp_seconds{kind="concept", phase="detected"}) < 300
              and on (pipeline, learner) driftline_learner_info{role="serving"}
          )
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pipeline }}: {{ $labels.kind }} drift."
          description: &latest-sentence >-
            {{ range printf "topk(1, last_over_time(driftline_drift_timestamp_seconds{phase='detected', pipeline=%q, kind=%q, learner=%q}[5m]))" $labels.pipeline $labels.kind $labels.learner | query }}{{ .Labels.summary }}{{ end }}

      - alert: DriftlineDataDrift
        expr: >-
          max by (pipeline, kind) (
            increase(driftline_drifts_total{kind=~"feature|label", phase="detected"}[5m]) > 0
            or abs(time() - driftline_drift_timestamp_seconds{kind!="concept", phase="detected"}) < 300
          )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }}: {{ $labels.kind }} drift."
          description: *latest-sentence

  - name: driftline-accuracy
    interval: 30s
    rules:
      # Fewer labels than this would page on chance.
      - record: driftline:accuracy:15m
        expr: >-
          max by (pipeline, learner, role) (
            increase(driftline_correct_total[15m]) / (increase(driftline_scored_total[15m]) >= 300)
          )

      - record: driftline:balanced_accuracy:15m
        expr: >-
          avg by (pipeline, learner, role) (
            increase(driftline_class_correct_total[15m])
            / (increase(driftline_class_actual_total[15m]) > 0)
          )

      # These exist only with a rare class, and enough labels of it.
      - record: driftline:rare_roc_auc:recent
        expr: >-
          max by (pipeline, learner, role) (driftline_roc_auc{period="recent"})
          and on (pipeline) driftline_rare_labels >= 100

      - record: driftline:rare_average_precision:recent
        expr: >-
          max by (pipeline, learner, role) (driftline_average_precision{period="recent"})
          and driftline:rare_roc_auc:recent

      # A median rides out chance and gaps in scrapes, and follows a collapse sooner than a mean.
      - record: driftline:rare_roc_auc:15m
        expr: quantile_over_time(0.5, driftline:rare_roc_auc:recent[15m])

      - record: driftline:rare_average_precision:15m
        expr: quantile_over_time(0.5, driftline:rare_average_precision:recent[15m])

      - record: driftline:log_loss:15m
        expr: >-
          max by (pipeline, learner, role) (quantile_over_time(0.5, driftline_log_loss{period="recent"}[15m]))

      - record: driftline:class_labels:15m
        expr: max by (pipeline, class) (increase(driftline_class_actual_total{role="serving"}[15m]))

      # Catching a class may cost plain accuracy, so the model must lose on both measures.
      - alert: DriftlineBelowBaseline
        expr: >-
          max by (pipeline) (
            (
              driftline:accuracy:15m{role="baseline"}
              - on (pipeline) group_left () driftline:accuracy:15m{role="serving"} > 0.02
            )
            and (
              driftline:balanced_accuracy:15m{role="baseline"}
              >= on (pipeline) group_left () driftline:balanced_accuracy:15m{role="serving"}
            )
          )
          unless on (pipeline) driftline:rare_roc_auc:15m
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pipeline }}: the model is {{ $value | humanizePercentage }} below a baseline."

      # With a rare class a useless model ties with the baselines, so a tie must fire too.
      - alert: DriftlineBelowBaseline
        expr: >-
          max by (pipeline) (driftline:rare_roc_auc:15m{role="serving"})
          and on (pipeline) (
            driftline:rare_roc_auc:15m{role="serving"} < 0.6
            and driftline:rare_average_precision:15m{role="serving"}
              < on (pipeline) group_left ()
              2 * min by (pipeline) (driftline:rare_average_precision:15m{role="baseline"})
            or (
              driftline:rare_roc_auc:15m{role="baseline"}
              - on (pipeline) group_left () driftline:rare_roc_auc:15m{role="serving"} > 0.02
            )
            and (
              driftline:rare_average_precision:15m{role="baseline"}
              >= on (pipeline) group_left () driftline:rare_average_precision:15m{role="serving"}
            )
          )
        for: 10m
        labels:
          severity: critical
          measure: ranking
        annotations:
          summary: '{{ $labels.pipeline }}: the model ranks the rare class no better than a baseline (ROC AUC {{ $value | printf "%.2f" }}).'

      # Among several classes none is ranked. Log loss alone would fault a model that is overconfident.
      - alert: DriftlineBelowBaseline
        expr: >-
          max by (pipeline) (driftline:log_loss:15m{role="serving"})
            >= 0.98 * min by (pipeline) (driftline:log_loss:15m{role="baseline"})
          and max by (pipeline) (driftline:balanced_accuracy:15m{role="serving"})
            < 0.02 + max by (pipeline) (driftline:balanced_accuracy:15m{role="baseline"})
          and min by (pipeline) (driftline:class_labels:15m) < 0.5 * avg by (pipeline) (driftline:class_labels:15m)
          and sum by (pipeline) (driftline:class_labels:15m) - max by (pipeline) (driftline:class_labels:15m) >= 100
          unless on (pipeline) driftline_roc_auc
        for: 10m
        labels:
          severity: critical
          measure: log_loss
        annotations:
          summary: '{{ $labels.pipeline }}: the model predicts rare classes no better than a baseline (log loss {{ $value | printf "%.3g" }}).'

  - name: driftline-operations
    rules:
      - alert: DriftlineStalled
        expr: >-
          count by (pipeline) (
            driftline_up == 0
            or driftline_silent_slots > 0
            or driftline_stalled_seconds > 120
          )
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pipeline }}: workers are silent, or have records and commit none."

      - alert: DriftlineLabelsMissing
        expr: max by (pipeline) (driftline_labels_missing) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pipeline }}: labels have stopped, or meet no event. Nothing is learned."

      - alert: DriftlineLogNotTrimmed
        expr: max by (pipeline) (driftline_untrimmed_slots) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }}: the broker does not trim the log, which will fill its disk."

      - alert: DriftlineExporterDown
        expr: up{job="driftline-exporter"} == 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer, so no other alert can fire."

      # Growing, and already more than a minute's work.
      - alert: DriftlineLagGrowing
        expr: >-
          sum by (pipeline) (driftline_lag) > 1000
          and sum by (pipeline) (deriv(driftline_lag[5m])) > 0
          and sum by (pipeline) (driftline_lag)
            > 60 * max by (pipeline) (rate(driftline_events_total[5m]))
          or sum by (pipeline) (driftline_lag{stage="log"}) > 1000
          and sum by (pipeline) (deriv(driftline_lag{stage="log"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }}: lag is {{ $value | humanize }} and growing."

      - alert: DriftlineDeadLetters
        expr: max by (pipeline, reason) (increase(driftline_dead_letters_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }}: records go to dead letters ({{ $labels.reason }})."
