# promtool test rules alerts.test.yml
# One value a minute. A case without `exp_alerts` expects silence.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: dshd restarts, and later goes away
    interval: 1m
    input_series:
      - series: up{job="dshd", instance="a"}
        values: 1 0 1 1 0x5
    alert_rule_test:
      - {alertname: DshdUnreachable, eval_time: 2m}
      - {alertname: DshdUnreachable, eval_time: 5m}
      - alertname: DshdUnreachable
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: dshd, instance: a, severity: critical}
            exp_annotations:
              summary: dshd at a does not answer, so dsh may be unsupervised.
              description: Run `dshd ctl status`. If dshd is not running, start its service, or `dshd run`.

  - name: a slow boot, and later boots that fail
    interval: 1m
    input_series:
      - series: dshd_instance_state{job="dshd", instance="a", role="main", state="starting"}
        values: 1 1 0 0 1 0 1 0
      - series: dshd_instance_state{job="dshd", instance="a", role="main", state="down"}
        values: 0 0 0 0 0 1 0 1
    alert_rule_test:
      - {alertname: DshdMainDown, eval_time: 1m}
      - {alertname: DshdMainDown, eval_time: 3m}
      - {alertname: DshdMainDown, eval_time: 6m}
      - alertname: DshdMainDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: dshd, instance: a, severity: critical}
            exp_annotations:
              summary: dsh at a is down.
              description: Run `dshd ctl status` for the cause, and `dshd ctl logs`.

  - name: a recovery that goes on, with a boot in between
    interval: 1m
    input_series:
      - series: dshd_instance_state{job="dshd", instance="a", role="main", state="recovering"}
        values: 1x4 0 1x5
      - series: dshd_instance_state{job="dshd", instance="a", role="main", state="starting"}
        values: 0x4 1 0x5
    alert_rule_test:
      - {alertname: DshdRecoveringTooLong, eval_time: 9m}
      - alertname: DshdRecoveringTooLong
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: dshd, instance: a, severity: critical}
            exp_annotations:
              summary: dshd at a has found no repair for dsh in 10 minutes.
              description: Run `dshd ctl incidents` for what was tried. `dshd ctl standby wake` starts a dsh that works.

  - name: a recovery that succeeds
    interval: 1m
    input_series:
      - series: dshd_instance_state{job="dshd", instance="a", role="main", state="recovering"}
        values: 1x7 0x7
      - series: dshd_instance_state{job="dshd", instance="a", role="main", state="healthy"}
        values: 0x7 1x7
    alert_rule_test:
      - {alertname: DshdRecoveringTooLong, eval_time: 11m}

  - name: two crashes, then a third of another kind
    interval: 1m
    input_series:
      - series: dshd_restarts_total{job="dshd", instance="a", reason="exit"}
        values: 0x10 1 2x15
      - series: dshd_restarts_total{job="dshd", instance="a", reason="frozen"}
        values: 0x14 1x12
    alert_rule_test:
      - {alertname: DshdCrashLoop, eval_time: 14m}
      - {alertname: DshdCrashLoop, eval_time: 25m}
      - alertname: DshdCrashLoop
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: dshd, instance: a, severity: critical}
            exp_annotations:
              summary: dsh at a has crashed or hung three times or more in 10 minutes.
              description: Run `dshd ctl logs` and `dshd ctl incidents`. `dshd ctl rollback` goes back to last known good.

  - name: planned restarts
    interval: 1m
    input_series:
      - series: dshd_restarts_total{job="dshd", instance="a", reason="evolve"}
        values: 0+1x10
    alert_rule_test:
      - {alertname: DshdCrashLoop, eval_time: 10m}

  - name: degraded, and then mended
    interval: 1m
    input_series:
      - series: dshd_instance_state{job="dshd", instance="a", role="main", state="degraded"}
        values: 1x15 0
    alert_rule_test:
      - {alertname: DshdDegraded, eval_time: 14m}
      - {alertname: DshdDegraded, eval_time: 16m}
      - alertname: DshdDegraded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: dshd, instance: a, severity: warning}
            exp_annotations:
              summary: dsh at a works only in part, or is in safe mode.
              description: Run `dshd ctl status` for what is missing.

  - name: a typo that is mended, and one that stays
    interval: 1m
    input_series:
      - series: dshd_next_boot_ok{job="dshd", instance="a"}
        values: 0 0 1 0x5
    alert_rule_test:
      - {alertname: DshdNextBootWillFail, eval_time: 5m}
      - alertname: DshdNextBootWillFail
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: dshd, instance: a, severity: warning}
            exp_annotations:
              summary: dsh at a would not survive a restart.
              description: Run `dshd ctl check` and `dshd ctl diff`. Mend the edit, or run `dshd ctl rollback`.

  - name: last known good comes late
    interval: 1m
    input_series:
      - series: dshd_instance_state{job="dshd", instance="a", role="main", state="healthy"}
        values: 1x20
      - series: dshd_last_known_good_timestamp_seconds{job="dshd", instance="a"}
        values: _x16 900x4
    alert_rule_test:
      - {alertname: DshdNoLastKnownGood, eval_time: 14m}
      - {alertname: DshdNoLastKnownGood, eval_time: 16m}
      - alertname: DshdNoLastKnownGood
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: dshd, instance: a, severity: warning}
            exp_annotations:
              summary: dsh at a works, but has no last known good to go back to.
              description: Run `dshd ctl status` and `dshd ctl verify`, and see that the disk has room.

  - name: a refusal, then a rollback
    interval: 1m
    input_series:
      - series: dshd_evolutions_total{job="dshd", instance="a", outcome="refused"}
        values: 0 1x25
      - series: dshd_evolutions_total{job="dshd", instance="a", outcome="rolled-back"}
        values: 0x4 1x20
    alert_rule_test:
      - {alertname: DshdEvolveRolledBack, eval_time: 4m}
      - {alertname: DshdEvolveRolledBack, eval_time: 21m}
      - alertname: DshdEvolveRolledBack
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: dshd, instance: a, severity: warning}
            exp_annotations:
              summary: A change to dsh at a passed its trial, failed on main and was rolled back.
              description: Run `dshd ctl evolutions` for the reason.

  - name: a taken port, then a bad plugin
    interval: 1m
    input_series:
      - series: dshd_incidents_total{job="dshd", instance="a", kind="environment"}
        values: 0 1x25
      - series: dshd_incidents_total{job="dshd", instance="a", kind="config"}
        values: 0x4 1x20
    alert_rule_test:
      - {alertname: DshdIncidentEnded, eval_time: 4m}
      - {alertname: DshdIncidentEnded, eval_time: 21m}
      - alertname: DshdIncidentEnded
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: dshd, instance: a, severity: warning}
            exp_annotations:
              summary: dsh at a had a fault in its configuration or data.
              description: Run `dshd ctl incidents` for what was set aside, and how to get it back.

  - name: a request that is answered late
    interval: 1m
    input_series:
      - series: dshd_approvals_waiting{job="dshd", instance="a"}
        values: 1x5 0
    alert_rule_test:
      - {alertname: DshdApprovalWaiting, eval_time: 4m}
      - {alertname: DshdApprovalWaiting, eval_time: 6m}
      - alertname: DshdApprovalWaiting
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: dshd, instance: a, severity: info}
            exp_annotations:
              summary: An agent of dsh at a waits for approval.
              description: Run `dshd ctl approvals`, then `dshd ctl approve ID` or `dshd ctl reject ID`.

  - name: a person stops one seat, and later another stops
    interval: 1m
    input_series:
      - series: dshd_plan_seats{job="dshd", instance="a", liveness="stopped"}
        values: 1x9 2x5
      - series: dshd_plan_seats_stopped{job="dshd", instance="a", cause="person"}
        values: 1x15
    alert_rule_test:
      - {alertname: DshdPlanSeatStopped, eval_time: 9m}
      - {alertname: DshdPlanSeatStopped, eval_time: 14m}
      - alertname: DshdPlanSeatStopped
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: dshd, instance: a, severity: warning}
            exp_annotations:
              summary: A seat of a plan at a owes work and is not running.
              description: Run `dshd ctl plan list` and `dshd ctl plan show ID`, remove the cause, then `dshd ctl plan resume ID`.

  - name: a seat stalls, and then goes on
    interval: 1m
    input_series:
      - series: dshd_plan_seats{job="dshd", instance="a", liveness="stalled"}
        values: 1x2 0
    alert_rule_test:
      - {alertname: DshdPlanSeatStalled, eval_time: 1m}
      - {alertname: DshdPlanSeatStalled, eval_time: 3m}
      - alertname: DshdPlanSeatStalled
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: dshd, instance: a, severity: warning}
            exp_annotations:
              summary: A seat of a plan at a is in a turn in which nothing happens.
              description: Run `dshd ctl plan list` and `dshd ctl plan show ID`, and look at the chat of that seat.

  - name: a plan is held, and then resumed
    interval: 1m
    input_series:
      - series: dshd_plans{job="dshd", instance="a", state="held"}
        values: 1x15 0
      - series: dshd_plans{job="dshd", instance="a", state="active"}
        values: 1x20
    alert_rule_test:
      - {alertname: DshdPlanHeld, eval_time: 14m}
      - {alertname: DshdPlanHeld, eval_time: 16m}
      - alertname: DshdPlanHeld
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: dshd, instance: a, severity: info}
            exp_annotations:
              summary: A plan at a is on hold.
              description: Run `dshd ctl plan list`, then `dshd ctl plan resume ID` or `dshd ctl plan cancel ID`.

  - name: ctl stop in the middle of every trouble
    interval: 1m
    input_series:
      - series: up{job="dshd", instance="a"}
        values: 1x30
      - series: dshd_instance_state{job="dshd", instance="a", role="main", state="stopped"}
        values: 0 1x29
      - series: dshd_instance_state{job="dshd", instance="a", role="main", state="recovering"}
        values: 1 0x29
      - series: dshd_instance_state{job="dshd", instance="a", role="main", state="down"}
        values: 0x30
      - series: dshd_instance_state{job="dshd", instance="a", role="main", state="degraded"}
        values: 0x30
      - series: dshd_instance_state{job="dshd", instance="a", role="main", state="healthy"}
        values: 0x30
      - series: dshd_restarts_total{job="dshd", instance="a", reason="exit"}
        values: 0 5x29
      - series: dshd_next_boot_ok{job="dshd", instance="a"}
        values: 0x30
      - series: dshd_evolutions_total{job="dshd", instance="a", outcome="rolled-back"}
        values: 0 1x29
      - series: dshd_incidents_total{job="dshd", instance="a", kind="config"}
        values: 0 1x29
      - series: dshd_approvals_waiting{job="dshd", instance="a"}
        values: 1x30
      - series: dshd_plan_seats{job="dshd", instance="a", liveness="stopped"}
        values: 1x30
      - series: dshd_plan_seats{job="dshd", instance="a", liveness="stalled"}
        values: 1x30
      - series: dshd_plan_seats_stopped{job="dshd", instance="a", cause="person"}
        values: 0x30
      - series: dshd_plans{job="dshd", instance="a", state="held"}
        values: 1x30
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 30m
        exp_samples: []

  - name: stopping one home does not silence another
    interval: 1m
    input_series:
      - series: dshd_instance_state{job="dshd", instance="a", role="main", state="stopped"}
        values: 1x5
      - series: dshd_next_boot_ok{job="dshd", instance="a"}
        values: 0x5
      - series: dshd_next_boot_ok{job="dshd", instance="b"}
        values: 0x5
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{instance="b"}', value: 1}]
