# Prometheus alert rules. docs/operations.md says what to do about each.
groups:
  - name: flyte-recorder
    rules:
      - alert: FlyteRecorderAbsent
        expr: absent(flyte_recorder_build_info)
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "No flyte-recorder is being scraped" }
      - alert: FlyteRecorderDatabaseDown
        expr: flyte_recorder_database_up == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "flyte-recorder cannot reach its database or run service" }
      - alert: FlyteRecorderBacklog
        expr: flyte_recorder_oldest_unreported_age_seconds > 60
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "An action has been waiting to be recorded for minutes" }
      - alert: FlyteRecorderWatchStale
        expr: flyte_recorder_watch_staleness_seconds > 120
        for: 3m
        labels: { severity: critical }
        annotations: { summary: "flyte-recorder hears nothing from the Kubernetes API server" }
      - alert: FlyteRecorderSweepOverdue
        expr: time() - flyte_recorder_last_sweep_timestamp_seconds > 20 * 60
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "No check of every TaskAction has ended for half an hour" }
      - alert: FlyteRecorderSlow
        expr: histogram_quantile(0.99, rate(flyte_recorder_report_lag_seconds_bucket[5m])) > 5
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Changes take over 5 seconds to reach the database" }
      - alert: FlyteRecorderReportsFailing
        expr: rate(flyte_recorder_errors_total{component="reporter", tag=~"RecordRejected|RequestRefused|VerificationFailed"}[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "The run service keeps refusing reports" }
      - alert: FlyteRecorderReceiptsFailing
        expr: rate(flyte_recorder_errors_total{component="receipts"}[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Finished TaskActions cannot be labelled as recorded" }
      - alert: FlyteRecorderDefect
        expr: increase(flyte_recorder_errors_total{tag="Defect"}[15m]) > 0
        labels: { severity: warning }
        annotations: { summary: "flyte-recorder met an unexpected error" }
      - alert: FlyteRecorderUnreadable
        expr: increase(flyte_recorder_unreadable_total[15m]) > 0
        labels: { severity: warning }
        annotations: { summary: "Some TaskActions cannot be read" }
      - alert: FlyteRecorderRowsConflict
        expr: flyte_recorder_last_sweep_findings{kind="conflicting"} > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Rows have ended otherwise than their TaskActions" }
      - alert: FlyteRecorderRowsHealed
        expr: increase(flyte_recorder_rows_healed_total[15m]) > 0
        labels: { severity: info }
        annotations: { summary: "Rows were lost or wrong, and have been put right" }
