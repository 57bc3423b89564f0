rule_files: [prometheus-rules.yml]
evaluation_interval: 1m

# Each test reads ALERTS, so it also fails if any other rule fires.
tests:
  - name: one blind worker fires at once, beside a healthy peer, and then resolves
    interval: 1m
    input_series:
      - {series: 'canaryq_state{queue="mail", instance="a", state="blind"}', values: 0 0 1 1 0}
      - {series: 'canaryq_state{queue="mail", instance="b", state="blind"}', values: 0+0x4}
      - {series: 'canaryq_state{queue="mail", instance="b", state="idle"}', values: 1+0x4}
    alert_rule_test:
      - eval_time: 2m
        alertname: CanaryqBlind
        exp_alerts:
          - exp_labels: {queue: mail, severity: critical}
            exp_annotations:
              summary: A worker cannot see or change the jobs of queue mail.
              description: canaryq status gives the cause and the fix.
    promql_expr_test:
      - {eval_time: 1m, expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', exp_samples: []}
      - {eval_time: 2m, expr: *firing, exp_samples: [{labels: '{alertname="CanaryqBlind"}', value: 1}]}
      - {eval_time: 4m, expr: *firing, exp_samples: []}

  - name: a blip is quiet, and an outage fires under one name
    interval: 1m
    input_series:
      - {series: 'canaryq_state{queue="mail", state="unreachable"}', values: 1 0 1+0x10}
      - {series: 'canaryq_last_proof_timestamp_seconds{queue="mail"}', values: 0 60+0x11}
    promql_expr_test:
      - {eval_time: 3m, expr: *firing, exp_samples: []}
      - {eval_time: 10m, expr: *firing, exp_samples: [{labels: '{alertname="CanaryqStuck"}', value: 1}]}

  - name: unverified warns after ten minutes
    interval: 1m
    input_series:
      - {series: 'canaryq_state{queue="mail", state="unverified"}', values: 1+0x10}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - {eval_time: 10m, expr: *firing, exp_samples: [{labels: '{alertname="CanaryqUnverified"}', value: 1}]}

  - name: a worker that still says idle but has stopped checking fires
    interval: 1m
    input_series:
      - {series: 'canaryq_state{queue="mail", state="idle"}', values: 1+0x20}
      - {series: 'canaryq_last_proof_timestamp_seconds{queue="mail"}', values: 0+60x9 600+0x10}
    promql_expr_test:
      - {eval_time: 12m, expr: *firing, exp_samples: []}
      - {eval_time: 15m, expr: *firing, exp_samples: [{labels: '{alertname="CanaryqNoProof"}', value: 1}]}

  - name: a restart of Temporal is quiet, an outage fires, and other programs are left out
    interval: 1m
    input_series:
      - {series: 'canaryq_last_proof_timestamp_seconds{queue="mail", instance="a"}', values: 0+60x20}
      - {series: 'temporal_long_request_failure_attempt_total{instance="a", status_code="UNAVAILABLE"}', values: 1 5+0x9 10+5x9}
      - {series: 'temporal_long_request_failure_attempt_total{instance="other", status_code="UNAVAILABLE"}', values: 0+5x20}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - {eval_time: 15m, expr: *firing, exp_samples: [{labels: '{alertname="CanaryqTemporalUnreachable"}', value: 1}]}

  - name: losing one worker is quiet, and losing the last fires
    interval: 1m
    input_series:
      - {series: 'canaryq_last_proof_timestamp_seconds{queue="mail", instance="a"}', values: 0+60x2 stale}
      - {series: 'canaryq_last_proof_timestamp_seconds{queue="mail", instance="b"}', values: 0+60x9 stale}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - {eval_time: 12m, expr: *firing, exp_samples: [{labels: '{alertname="CanaryqNoWorker"}', value: 1}]}

  - name: each way of not getting jobs done fires under its own name
    interval: 1m
    input_series:
      - {series: 'canaryq_state{queue="mail", state="late"}', values: 1+0x9 0+0x30}
      - {series: 'canaryq_state{queue="mail", state="failing"}', values: 0+0x9 1+0x9 0+0x20}
      - {series: 'canaryq_state{queue="mail", state="quiet"}', values: 0+0x19 1+0x9 0+0x10}
      - {series: 'canaryq_jobs_unattended{queue="mial", cause="unserved"}', values: _x30 3+0x10}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - {eval_time: 8m, expr: *firing, exp_samples: [{labels: '{alertname="CanaryqBacklogOld"}', value: 1}]}
      - {eval_time: 18m, expr: *firing, exp_samples: [{labels: '{alertname="CanaryqFailing"}', value: 1}]}
      - {eval_time: 28m, expr: *firing, exp_samples: [{labels: '{alertname="CanaryqQuiet"}', value: 1}]}
      - {eval_time: 38m, expr: *firing, exp_samples: [{labels: '{alertname="CanaryqUnattended"}', value: 1}]}

  - name: a channel's only failure fires, and one that a retry mended does not
    interval: 1m
    input_series:
      - {series: 'canaryq_alert_deliveries_total{queue="mail", channel="slack", result="failed"}', values: _x20 1+0x20}
      - {series: 'canaryq_alert_deliveries_total{queue="mail", channel="email", result="failed"}', values: _x20 1+0x20}
      - {series: 'canaryq_alert_deliveries_total{queue="mail", channel="email", result="ok"}', values: _x21 1+0x19}
    promql_expr_test:
      - eval_time: 25m
        expr: count by (alertname, channel) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="CanaryqAlertsFailing", channel="slack"}', value: 1}]
      - {eval_time: 40m, expr: *firing, exp_samples: []}
