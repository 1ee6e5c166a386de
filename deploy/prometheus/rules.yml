# A partition's counters are part of its checkpoint, so after a crash they fall back a little rather than to 0.
# rate() and increase() would take that for a reset and count the whole history again: these rules use delta().
groups:
  - name: foretrace-service
    rules:
      - alert: ForetraceDown
        expr: up{job="foretrace"} == 0 or absent(up{job="foretrace"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: A worker cannot be scraped, or there is none.

      - alert: ForetraceStalled
        expr: foretrace_lag_records > 0 and delta(foretrace_records_total[5m]) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Records wait and none is taken. /readyz says why.

      - alert: ForetraceFallingBehind
        expr: foretrace_lag_records > 10000 and deriv(foretrace_lag_records[10m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The lag is large and growing. Start more workers.

      - alert: ForetraceSlow
        expr: histogram_quantile(0.99, rate(foretrace_latency_seconds_bucket[5m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than one prediction in 100 takes over a second.

      - alert: ForetraceSinkFailing
        expr: increase(foretrace_sink_failures_total[2m]) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: A sink keeps failing. Its outputs wait, and the intake will stop.

      - alert: ForetraceJournalFailing
        expr: increase(foretrace_journal_failures_total[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: Events were refused because the journal could not be written. Look at the disk.

      - alert: ForetraceCheckpointFailing
        expr: increase(foretrace_checkpoint_failures_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Checkpoints keep failing. Look at the storage.

      - alert: ForetraceCheckpointOverdue
        expr: foretrace_checkpoint_age_seconds > 300 and foretrace_unsaved_records > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: There is work that no checkpoint holds, and the last one is old.

  - name: foretrace-input
    rules:
      - alert: ForetraceDeadLetters
        expr: delta(foretrace_dead_letters_total[15m]) > 0.01 * (delta(foretrace_records_total[15m]) > 0)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: More than 1% of the records are not events. Each dead letter has its reason.

      - alert: ForetraceCasesSplit
        expr: increase(foretrace_misplaced_records_total[15m]) > 0 or delta(foretrace_cases_seen_elsewhere_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: A case's events may be on several partitions. Key the records by case.

      # Ids, successors and drift pairs turn over in a healthy stream, and a long case only stays out of the refits.
      - alert: ForetraceCapReached
        expr: delta(foretrace_cap_reached_total{cap=~"open_cases|activities|attributes"}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: Cases, activities or attributes are being dropped at a cap.

  - name: foretrace-models
    rules:
      - alert: ForetraceRiskUninformative
        expr: foretrace_risk_auc < 0.6
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The risk ranks cases little better than chance.

      - alert: ForetraceRiskMiscalibrated
        expr: foretrace_risk_calibration_error > 0.1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The risks given are far from the rates observed.

      - alert: ForetraceAccuracyDropped
        expr: foretrace_next_activity_accuracy < avg_over_time(foretrace_next_activity_accuracy[1d]) - 0.1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Next-activity accuracy is 10 points under the last day's mean.

      - alert: ForetraceNonconforming
        expr: foretrace_conformance_impossible_ratio > 0.2
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The stochastic model cannot make one step in five.

      - alert: ForetraceRefitsFailing
        expr: delta(foretrace_refit_failures_total[6h]) > 0 unless ignoring (cause) delta(foretrace_refits_total[6h]) > 0
        labels: { severity: warning }
        annotations:
          summary: A refit has failed, and none has succeeded in six hours. The last good model stays.

      - alert: ForetraceDrift
        expr: delta(foretrace_drifts_total[30m]) > 0
        labels: { severity: info }
        annotations:
          summary: The process has changed. The drift's message says which steps did.
