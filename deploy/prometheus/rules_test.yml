# promtool test rules rules_test.yml
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a worker that stops answering
    interval: 1m
    input_series:
      - { series: 'up{job="foretrace"}', values: 1x4 0x20 }
    alert_rule_test:
      - { eval_time: 8m, alertname: ForetraceDown, exp_alerts: [] }
      - eval_time: 12m
        alertname: ForetraceDown
        exp_alerts:
          - exp_labels: { severity: critical, job: foretrace }
            exp_annotations:
              summary: A worker cannot be scraped, or there is none.

  - name: no worker at all
    interval: 1m
    input_series:
      - { series: 'up{job="other"}', values: 1x20 }
    alert_rule_test:
      - eval_time: 10m
        alertname: ForetraceDown
        exp_alerts:
          - exp_labels: { severity: critical, job: foretrace }
            exp_annotations:
              summary: A worker cannot be scraped, or there is none.

  - name: a partition is stalled only if records wait and none is taken
    interval: 1m
    input_series:
      - { series: 'foretrace_lag_records{partition="0"}', values: 50x20 }
      - { series: 'foretrace_records_total{partition="0"}', values: 7x20 }
      - { series: 'foretrace_lag_records{partition="1"}', values: 0x20 }
      - { series: 'foretrace_records_total{partition="1"}', values: 7x20 }
      - { series: 'foretrace_lag_records{partition="2"}', values: 50x20 }
      - { series: 'foretrace_records_total{partition="2"}', values: 0+9x20 }
    alert_rule_test:
      - eval_time: 15m
        alertname: ForetraceStalled
        exp_alerts:
          - exp_labels: { severity: critical, partition: "0" }
            exp_annotations:
              summary: Records wait and none is taken. /readyz says why.

  - name: a growing lag alarms, and one that is being worked off does not
    interval: 1m
    input_series:
      - { series: 'foretrace_lag_records{partition="0"}', values: 20000+1000x30 }
      - { series: 'foretrace_lag_records{partition="1"}', values: 90000-1000x30 }
    alert_rule_test:
      - eval_time: 25m
        alertname: ForetraceFallingBehind
        exp_alerts:
          - exp_labels: { severity: warning, partition: "0" }
            exp_annotations:
              summary: The lag is large and growing. Start more workers.

  - name: slow predictions
    interval: 1m
    input_series:
      - { series: 'foretrace_latency_seconds_bucket{instance="a",le="1.0"}', values: 0+90x20 }
      - { series: 'foretrace_latency_seconds_bucket{instance="a",le="5.0"}', values: 0+100x20 }
      - { series: 'foretrace_latency_seconds_bucket{instance="a",le="+Inf"}', values: 0+100x20 }
      - { series: 'foretrace_latency_seconds_bucket{instance="b",le="1.0"}', values: 0+100x20 }
      - { series: 'foretrace_latency_seconds_bucket{instance="b",le="5.0"}', values: 0+100x20 }
      - { series: 'foretrace_latency_seconds_bucket{instance="b",le="+Inf"}', values: 0+100x20 }
    alert_rule_test:
      - eval_time: 15m
        alertname: ForetraceSlow
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: More than one prediction in 100 takes over a second.

  - name: a sink that keeps failing alarms, and one that failed twice does not
    interval: 1m
    input_series:
      - { series: 'foretrace_sink_failures_total{sink="webhook"}', values: 1+6x20 }
      - { series: 'foretrace_sink_failures_total{sink="kafka"}', values: 1x7 2x12 }
    alert_rule_test:
      - eval_time: 10m
        alertname: ForetraceSinkFailing
        exp_alerts:
          - exp_labels: { severity: critical, sink: webhook }
            exp_annotations:
              summary: A sink keeps failing. Its outputs wait, and the intake will stop.

  - name: one failed write to the journal alarms for a while
    interval: 1m
    input_series:
      - { series: 'foretrace_journal_failures_total', values: 0x4 1x20 }
    alert_rule_test:
      - eval_time: 6m
        alertname: ForetraceJournalFailing
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: Events were refused because the journal could not be written. Look at the disk.
      - { eval_time: 15m, alertname: ForetraceJournalFailing, exp_alerts: [] }

  - name: checkpoints that keep failing
    interval: 1m
    input_series:
      - { series: 'foretrace_checkpoint_failures_total{instance="a"}', values: 0+2x20 }
      - { series: 'foretrace_checkpoint_failures_total{instance="b"}', values: 0x12 1x7 }
    alert_rule_test:
      - eval_time: 15m
        alertname: ForetraceCheckpointFailing
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: Checkpoints keep failing. Look at the storage.

  - name: an old checkpoint alarms only if there is unsaved work
    interval: 1m
    input_series:
      - { series: 'foretrace_checkpoint_age_seconds{partition="0"}', values: 0+60x20 }
      - { series: 'foretrace_unsaved_records{partition="0"}', values: 3x20 }
      - { series: 'foretrace_checkpoint_age_seconds{partition="1"}', values: 0+60x20 }
      - { series: 'foretrace_unsaved_records{partition="1"}', values: 0x20 }
    alert_rule_test:
      - eval_time: 15m
        alertname: ForetraceCheckpointOverdue
        exp_alerts:
          - exp_labels: { severity: warning, partition: "0" }
            exp_annotations:
              summary: There is work that no checkpoint holds, and the last one is old.

  - name: many dead letters alarm, and a few do not
    interval: 1m
    input_series:
      - { series: 'foretrace_dead_letters_total{partition="0"}', values: 0+50x20 }
      - { series: 'foretrace_records_total{partition="0"}', values: 0+1000x20 }
      - { series: 'foretrace_dead_letters_total{partition="1"}', values: 0+1x20 }
      - { series: 'foretrace_records_total{partition="1"}', values: 0+1000x20 }
    alert_rule_test:
      - eval_time: 15m
        alertname: ForetraceDeadLetters
        exp_alerts:
          - exp_labels: { severity: warning, partition: "0" }
            exp_annotations:
              summary: More than 1% of the records are not events. Each dead letter has its reason.

  - name: misplaced records
    interval: 1m
    input_series:
      - { series: 'foretrace_misplaced_records_total', values: 0x4 3x5 }
      - { series: 'foretrace_cases_seen_elsewhere_total{partition="0"}', values: 0x10 }
    alert_rule_test:
      - eval_time: 8m
        alertname: ForetraceCasesSplit
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: A case's events may be on several partitions. Key the records by case.

  - name: a case on two partitions
    interval: 1m
    input_series:
      - { series: 'foretrace_misplaced_records_total', values: 0x10 }
      - { series: 'foretrace_cases_seen_elsewhere_total{partition="0"}', values: 0x4 1x5 }
    alert_rule_test:
      - eval_time: 8m
        alertname: ForetraceCasesSplit
        exp_alerts:
          - exp_labels: { severity: warning, partition: "0" }
            exp_annotations:
              summary: A case's events may be on several partitions. Key the records by case.

  - name: evictions alarm, and forgotten ids do not
    interval: 1m
    input_series:
      - { series: 'foretrace_cap_reached_total{cap="open_cases"}', values: 0+5x10 }
      - { series: 'foretrace_cap_reached_total{cap="event_ids"}', values: 0+5x10 }
    alert_rule_test:
      - eval_time: 8m
        alertname: ForetraceCapReached
        exp_alerts:
          - exp_labels: { severity: warning, cap: open_cases }
            exp_annotations:
              summary: Cases, activities or attributes are being dropped at a cap.

  - name: counters that fall back to a checkpoint do not alarm
    interval: 1m
    input_series:
      - { series: 'foretrace_cap_reached_total{cap="open_cases"}', values: 900x9 890x10 }
      - { series: 'foretrace_drifts_total{partition="0"}', values: 5x9 4x10 }
      - { series: 'foretrace_dead_letters_total{partition="0"}', values: 500x20 }
      - { series: 'foretrace_records_total{partition="0"}', values: 9000x9 8000x10 }
    alert_rule_test:
      - { eval_time: 19m, alertname: ForetraceCapReached, exp_alerts: [] }
      - { eval_time: 19m, alertname: ForetraceDrift, exp_alerts: [] }
      - { eval_time: 19m, alertname: ForetraceDeadLetters, exp_alerts: [] }

  - name: a poor risk alarms after an hour
    interval: 1m
    input_series:
      - { series: 'foretrace_risk_auc{partition="0"}', values: 0.55x70 }
      - { series: 'foretrace_risk_auc{partition="1"}', values: 0.8x70 }
      - { series: 'foretrace_risk_calibration_error{partition="0"}', values: 0.2x70 }
      - { series: 'foretrace_risk_calibration_error{partition="1"}', values: 0.02x70 }
    alert_rule_test:
      - { eval_time: 30m, alertname: ForetraceRiskUninformative, exp_alerts: [] }
      - eval_time: 65m
        alertname: ForetraceRiskUninformative
        exp_alerts:
          - exp_labels: { severity: warning, partition: "0" }
            exp_annotations:
              summary: The risk ranks cases little better than chance.
      - eval_time: 65m
        alertname: ForetraceRiskMiscalibrated
        exp_alerts:
          - exp_labels: { severity: warning, partition: "0" }
            exp_annotations:
              summary: The risks given are far from the rates observed.

  - name: accuracy that drops alarms, and accuracy that was always low does not
    interval: 1m
    input_series:
      - { series: 'foretrace_next_activity_accuracy{partition="0"}', values: 0.8x120 0.5x40 }
      - { series: 'foretrace_next_activity_accuracy{partition="1"}', values: 0.3x160 }
    alert_rule_test:
      - eval_time: 155m
        alertname: ForetraceAccuracyDropped
        exp_alerts:
          - exp_labels: { severity: warning, partition: "0" }
            exp_annotations:
              summary: Next-activity accuracy is 10 points under the last day's mean.

  - name: many impossible steps
    interval: 1m
    input_series:
      - { series: 'foretrace_conformance_impossible_ratio{partition="0"}', values: 0.3x40 }
      - { series: 'foretrace_conformance_impossible_ratio{partition="1"}', values: 0.01x40 }
    alert_rule_test:
      - eval_time: 35m
        alertname: ForetraceNonconforming
        exp_alerts:
          - exp_labels: { severity: warning, partition: "0" }
            exp_annotations:
              summary: The stochastic model cannot make one step in five.

  - name: a failed refit alarms until one succeeds
    interval: 1m
    input_series:
      - { series: 'foretrace_refit_failures_total{partition="0",cause="timed_out"}', values: 0x4 1x25 }
      - { series: 'foretrace_refits_total{partition="0"}', values: 3x19 4x10 }
    alert_rule_test:
      - eval_time: 10m
        alertname: ForetraceRefitsFailing
        exp_alerts:
          - exp_labels: { severity: warning, partition: "0", cause: timed_out }
            exp_annotations:
              summary: A refit has failed, and none has succeeded in six hours. The last good model stays.
      - { eval_time: 25m, alertname: ForetraceRefitsFailing, exp_alerts: [] }

  - name: a drift is news for half an hour
    interval: 1m
    input_series:
      - { series: 'foretrace_drifts_total{partition="0"}', values: 0x4 1x45 }
    alert_rule_test:
      - eval_time: 10m
        alertname: ForetraceDrift
        exp_alerts:
          - exp_labels: { severity: info, partition: "0" }
            exp_annotations:
              summary: The process has changed. The drift's message says which steps did.
      - { eval_time: 45m, alertname: ForetraceDrift, exp_alerts: [] }
