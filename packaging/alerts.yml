# Alerts for dshd. `promtool test rules alerts.test.yml` checks them.
# `dshd ctl stop` is meant, so while main is stopped only DshdUnreachable can fire.
groups:
  - name: dshd
    rules:
      - alert: DshdUnreachable
        expr: up{job="dshd"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: dshd at {{ $labels.instance }} does not answer, so dsh may be unsupervised.
          description: Run `dshd ctl status`. If dshd is not running, start its service, or `dshd run`.

      # Summed, because a main that cannot boot goes back and forth between the two.
      - alert: DshdMainDown
        expr: sum by (job, instance) (dshd_instance_state{role="main", state=~"down|starting"}) == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: dsh at {{ $labels.instance }} is down.
          description: Run `dshd ctl status` for the cause, and `dshd ctl logs`.

      # A recovery passes through the other two states, which must not start the wait afresh.
      - alert: DshdRecoveringTooLong
        expr: |
          sum by (job, instance) (dshd_instance_state{role="main", state=~"down|starting|recovering"}) == 1
          and on (job, instance) max_over_time(dshd_instance_state{role="main", state="recovering"}[10m]) == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: dshd at {{ $labels.instance }} has found no repair for dsh in 10 minutes.
          description: Run `dshd ctl incidents` for what was tried. `dshd ctl standby wake` starts a dsh that works.

      - alert: DshdCrashLoop
        expr: |
          sum by (job, instance) (increase(dshd_restarts_total{reason=~"exit|killed|memory|frozen|stalled"}[10m])) >= 3
          unless on (job, instance) dshd_instance_state{role="main", state="stopped"} == 1
        labels: {severity: critical}
        annotations:
          summary: dsh at {{ $labels.instance }} has crashed or hung three times or more in 10 minutes.
          description: Run `dshd ctl logs` and `dshd ctl incidents`. `dshd ctl rollback` goes back to last known good.

      - alert: DshdDegraded
        expr: sum by (job, instance) (dshd_instance_state{role="main", state="degraded"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: dsh at {{ $labels.instance }} works only in part, or is in safe mode.
          description: Run `dshd ctl status` for what is missing.

      - alert: DshdNextBootWillFail
        expr: |
          dshd_next_boot_ok == 0
          unless on (job, instance) dshd_instance_state{role="main", state="stopped"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: dsh at {{ $labels.instance }} would not survive a restart.
          description: Run `dshd ctl check` and `dshd ctl diff`. Mend the edit, or run `dshd ctl rollback`.

      - alert: DshdNoLastKnownGood
        expr: |
          sum by (job, instance) (dshd_instance_state{role="main", state=~"healthy|degraded"}) == 1
          unless on (job, instance) dshd_last_known_good_timestamp_seconds
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: dsh at {{ $labels.instance }} works, but has no last known good to go back to.
          description: Run `dshd ctl status` and `dshd ctl verify`, and see that the disk has room.

      - alert: DshdEvolveRolledBack
        expr: |
          sum by (job, instance) (increase(dshd_evolutions_total{outcome="rolled-back"}[15m])) > 0
          unless on (job, instance) dshd_instance_state{role="main", state="stopped"} == 1
        labels: {severity: warning}
        annotations:
          summary: A change to dsh at {{ $labels.instance }} passed its trial, failed on main and was rolled back.
          description: Run `dshd ctl evolutions` for the reason.

      # For these two kinds, dshd may have changed the home.
      - alert: DshdIncidentEnded
        expr: |
          sum by (job, instance) (increase(dshd_incidents_total{kind=~"config|data"}[15m])) > 0
          unless on (job, instance) dshd_instance_state{role="main", state="stopped"} == 1
        labels: {severity: warning}
        annotations:
          summary: dsh at {{ $labels.instance }} had a fault in its configuration or data.
          description: Run `dshd ctl incidents` for what was set aside, and how to get it back.

      - alert: DshdApprovalWaiting
        expr: |
          dshd_approvals_waiting > 0
          unless on (job, instance) dshd_instance_state{role="main", state="stopped"} == 1
        for: 5m
        labels: {severity: info}
        annotations:
          summary: An agent of dsh at {{ $labels.instance }} waits for approval.
          description: Run `dshd ctl approvals`, then `dshd ctl approve ID` or `dshd ctl reject ID`.

      # Whoever pressed Stop knows. The wait lets dshd resume the seat first.
      - alert: DshdPlanSeatStopped
        expr: |
          sum by (job, instance) (dshd_plan_seats{liveness="stopped"})
          - sum by (job, instance) (dshd_plan_seats_stopped{cause="person"}) > 0
          unless on (job, instance) dshd_instance_state{role="main", state="stopped"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A seat of a plan at {{ $labels.instance }} owes work and is not running.
          description: Run `dshd ctl plan list` and `dshd ctl plan show ID`, remove the cause, then `dshd ctl plan resume ID`.

      - alert: DshdPlanSeatStalled
        expr: |
          sum by (job, instance) (dshd_plan_seats{liveness="stalled"}) > 0
          unless on (job, instance) dshd_instance_state{role="main", state="stopped"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A seat of a plan at {{ $labels.instance }} is in a turn in which nothing happens.
          description: Run `dshd ctl plan list` and `dshd ctl plan show ID`, and look at the chat of that seat.

      - alert: DshdPlanHeld
        expr: |
          sum by (job, instance) (dshd_plans{state="held"}) > 0
          unless on (job, instance) dshd_instance_state{role="main", state="stopped"} == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: A plan at {{ $labels.instance }} is on hold.
          description: Run `dshd ctl plan list`, then `dshd ctl plan resume ID` or `dshd ctl plan cancel ID`.
