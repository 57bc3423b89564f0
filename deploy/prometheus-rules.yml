# A second line behind canaryq's own alerts, for what a worker cannot report:
# its own death, checks that hang, and a channel that does not deliver.
groups:
  - name: canaryq
    rules:
      # The worst worker wins, so that a healthy peer hides nothing.
      - alert: CanaryqBlind
        expr: max by (queue) (canaryq_state{state=~"blind|denied"}) == 1
        labels: {severity: critical}
        annotations:
          summary: "A worker cannot see or change the jobs of queue {{ $labels.queue }}."
          description: "canaryq status gives the cause and the fix."

      - alert: CanaryqStuck
        expr: max by (queue) (canaryq_state{state=~"stalled|unreachable"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The jobs of queue {{ $labels.queue }} do not move."
          description: "canaryq status gives the cause and the fix."

      - alert: CanaryqFailing
        expr: max by (queue) (canaryq_state{state="failing"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Jobs of queue {{ $labels.queue }} fail, and none of their kind succeeds."
          description: "canaryq status names the kind and the class of error."

      - alert: CanaryqQuiet
        expr: max by (queue) (canaryq_state{state="quiet"}) == 1
        labels: {severity: critical}
        annotations:
          summary: "No job has arrived on queue {{ $labels.queue }} for CANARYQ_EXPECT_JOB_EVERY."
          description: "Check that the producer runs."

      - alert: CanaryqUnattended
        expr: max by (queue, cause) (canaryq_jobs_unattended) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Queue {{ $labels.queue }} has due jobs, and has no worker or was left stopped."
          description: "canaryq queues shows it, with any near miss of its name."

      - alert: CanaryqUnverified
        expr: max by (queue) (canaryq_state{state="unverified"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A policy may hide jobs of queue {{ $labels.queue }}, and the check cannot tell."
          description: "canaryq doctor says what is missing."

      # Silent while another rule names the cause.
      - alert: CanaryqNoProof
        expr: |
          time() - max by (queue) (canaryq_last_proof_timestamp_seconds) > 120
          unless on (queue) canaryq_state{state!~"idle|working|paused"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The workers of queue {{ $labels.queue }} are up but no longer check it."
          description: "Their checks hang. Read their logs, and restart them."

      - alert: CanaryqTemporalUnreachable
        expr: |
          group by (job, instance) (rate(temporal_long_request_failure_attempt_total{status_code="UNAVAILABLE"}[2m]) > 0)
          and on (job, instance) canaryq_last_proof_timestamp_seconds
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Worker {{ $labels.instance }} cannot reach Temporal, so its queues take no signals. Jobs and alerts go on."
          description: "See that Temporal is up, and that TEMPORAL_ADDRESS is right."

      - alert: CanaryqNoWorker
        expr: |
          group by (queue) (last_over_time(canaryq_last_proof_timestamp_seconds[1d]))
          unless on (queue) canaryq_last_proof_timestamp_seconds
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Queue {{ $labels.queue }} had a worker in the last day and has none now."
          description: "Start one, or silence this alert if the queue is retired."

      - alert: CanaryqBacklogOld
        expr: max by (queue) (canaryq_state{state="late"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Jobs of queue {{ $labels.queue }} wait for longer than CANARYQ_MAX_WAIT or CANARYQ_MAX_PAUSE, or a schedule's job has died."
          description: "canaryq status gives the rates and the time to drain, the pause, or the schedule."

      # A counter appears with its first failure, which increase() cannot see.
      - alert: CanaryqAlertsFailing
        expr: |
          group by (queue, channel) (
            increase(canaryq_alert_deliveries_total{result="failed"}[10m]) > 0
            or (canaryq_alert_deliveries_total{result="failed"} unless canaryq_alert_deliveries_total offset 10m)
          )
          unless on (queue, channel) (
            increase(canaryq_alert_deliveries_total{result="ok"}[10m]) > 0
            or (canaryq_alert_deliveries_total{result="ok"} unless canaryq_alert_deliveries_total offset 10m)
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Alerts of queue {{ $labels.queue }} do not reach {{ $labels.channel }}."
          description: "canaryq alert test shows each channel's answer."
