# promtool test rules alerts.test.yaml
# Each alert is quiet at first, and then fires for the instance "bad" but not for "good".
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: flyte_recorder_build_info{instance="good"}
        values: 1x10
    alert_rule_test:
      - { alertname: FlyteRecorderAbsent, eval_time: 10m, exp_alerts: [] }
      - alertname: FlyteRecorderAbsent
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "No flyte-recorder is being scraped" }
  - interval: 1m
    input_series:
      - series: flyte_recorder_database_up{instance="bad"}
        values: 0x10
      - series: flyte_recorder_database_up{instance="good"}
        values: 1 1 1 1 0 1x5
    alert_rule_test:
      - { alertname: FlyteRecorderDatabaseDown, eval_time: 1m, exp_alerts: [] }
      - alertname: FlyteRecorderDatabaseDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, instance: bad }
            exp_annotations: { summary: "flyte-recorder cannot reach its database or run service" }
  - interval: 1m
    input_series:
      - series: flyte_recorder_oldest_unreported_age_seconds{instance="bad"}
        values: 0+60x10
      - series: flyte_recorder_oldest_unreported_age_seconds{instance="good"}
        values: 0x7 90 120 0
    alert_rule_test:
      - { alertname: FlyteRecorderBacklog, eval_time: 5m, exp_alerts: [] }
      - alertname: FlyteRecorderBacklog
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: critical, instance: bad }
            exp_annotations: { summary: "An action has been waiting to be recorded for minutes" }
  - interval: 1m
    input_series:
      - series: flyte_recorder_watch_staleness_seconds{instance="bad"}
        values: 0+60x10
      - series: flyte_recorder_watch_staleness_seconds{instance="good"}
        values: 15x10
    alert_rule_test:
      - { alertname: FlyteRecorderWatchStale, eval_time: 4m, exp_alerts: [] }
      - alertname: FlyteRecorderWatchStale
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, instance: bad }
            exp_annotations: { summary: "flyte-recorder hears nothing from the Kubernetes API server" }
  - interval: 1m
    input_series:
      - series: flyte_recorder_last_sweep_timestamp_seconds{instance="bad"}
        values: 0x40
      - series: flyte_recorder_last_sweep_timestamp_seconds{instance="good"}
        values: 0+60x40
    alert_rule_test:
      - { alertname: FlyteRecorderSweepOverdue, eval_time: 25m, exp_alerts: [] }
      - alertname: FlyteRecorderSweepOverdue
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations: { summary: "No check of every TaskAction has ended for half an hour" }
  - interval: 1m
    input_series:
      - series: flyte_recorder_report_lag_seconds_bucket{instance="bad", le="5"}
        values: 0+90x30
      - series: flyte_recorder_report_lag_seconds_bucket{instance="bad", le="10"}
        values: 0+100x30
      - series: flyte_recorder_report_lag_seconds_bucket{instance="bad", le="+Inf"}
        values: 0+100x30
      - series: flyte_recorder_report_lag_seconds_bucket{instance="good", le="5"}
        values: 0+999x30
      - series: flyte_recorder_report_lag_seconds_bucket{instance="good", le="10"}
        values: 0+1000x30
      - series: flyte_recorder_report_lag_seconds_bucket{instance="good", le="+Inf"}
        values: 0+1000x30
    alert_rule_test:
      - { alertname: FlyteRecorderSlow, eval_time: 10m, exp_alerts: [] }
      - alertname: FlyteRecorderSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations: { summary: "Changes take over 5 seconds to reach the database" }
  - interval: 1m
    input_series:
      - series: flyte_recorder_errors_total{instance="bad", component="reporter", tag="RecordRejected"}
        values: 0+2x20
      - series: flyte_recorder_errors_total{instance="good", component="reporter", tag="RecordRejected"}
        values: 0x10 5x10
      - series: flyte_recorder_errors_total{instance="good", component="reporter", tag="Unavailable"}
        values: 0+2x20
    alert_rule_test:
      - { alertname: FlyteRecorderReportsFailing, eval_time: 5m, exp_alerts: [] }
      - alertname: FlyteRecorderReportsFailing
        eval_time: 13m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad, component: reporter, tag: RecordRejected }
            exp_annotations: { summary: "The run service keeps refusing reports" }
  - interval: 1m
    input_series:
      - series: flyte_recorder_errors_total{instance="bad", component="receipts", tag="ClusterUnavailable"}
        values: 0+2x20
      - series: flyte_recorder_errors_total{instance="good", component="receipts", tag="ClusterUnavailable"}
        values: 0x15 5x5
    alert_rule_test:
      - { alertname: FlyteRecorderReceiptsFailing, eval_time: 10m, exp_alerts: [] }
      - alertname: FlyteRecorderReceiptsFailing
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad, component: receipts, tag: ClusterUnavailable }
            exp_annotations: { summary: "Finished TaskActions cannot be labelled as recorded" }
  - interval: 1m
    input_series:
      - series: flyte_recorder_errors_total{instance="bad", component="watch", tag="Defect"}
        values: 0x5 1x10
      - series: flyte_recorder_errors_total{instance="good", component="watch", tag="Defect"}
        values: 0x15
    alert_rule_test:
      - { alertname: FlyteRecorderDefect, eval_time: 4m, exp_alerts: [] }
      - alertname: FlyteRecorderDefect
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad, component: watch, tag: Defect }
            exp_annotations: { summary: "flyte-recorder met an unexpected error" }
  - interval: 1m
    input_series:
      - series: flyte_recorder_unreadable_total{instance="bad"}
        values: 0x5 1x10
      - series: flyte_recorder_unreadable_total{instance="good"}
        values: 3x15
    alert_rule_test:
      - { alertname: FlyteRecorderUnreadable, eval_time: 4m, exp_alerts: [] }
      - alertname: FlyteRecorderUnreadable
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad }
            exp_annotations: { summary: "Some TaskActions cannot be read" }
  - interval: 1m
    input_series:
      - series: flyte_recorder_last_sweep_findings{instance="bad", kind="conflicting"}
        values: 1x20
      - series: flyte_recorder_last_sweep_findings{instance="good", kind="conflicting"}
        values: 0x20
      - series: flyte_recorder_last_sweep_findings{instance="good", kind="missing"}
        values: 4x20
    alert_rule_test:
      - { alertname: FlyteRecorderRowsConflict, eval_time: 10m, exp_alerts: [] }
      - alertname: FlyteRecorderRowsConflict
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, instance: bad, kind: conflicting }
            exp_annotations: { summary: "Rows have ended otherwise than their TaskActions" }
  - interval: 1m
    input_series:
      - series: flyte_recorder_rows_healed_total{instance="bad"}
        values: 0x5 2x10
      - series: flyte_recorder_rows_healed_total{instance="good"}
        values: 7x15
    alert_rule_test:
      - { alertname: FlyteRecorderRowsHealed, eval_time: 4m, exp_alerts: [] }
      - alertname: FlyteRecorderRowsHealed
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: info, instance: bad }
            exp_annotations: { summary: "Rows were lost or wrong, and have been put right" }
