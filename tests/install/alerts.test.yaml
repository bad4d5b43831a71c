rule_files: [../../deploy/chart/files/alerts.yaml]
tests:
  - name: a deletion is stuck after an hour, and no longer once it has gone
    interval: 1m
    input_series:
      - series: epilogue_oldest_held_age_seconds{job="epilogue",namespace="e",pod="a",rule="dns"}
        values: 0+60x79 0x10
      - series: epilogue_oldest_held_age_seconds{job="epilogue",namespace="e",pod="a",rule="busy"}
        values: 30x90
    alert_rule_test:
      - {alertname: EpilogueDeletionStuck, eval_time: 64m}
      - alertname: EpilogueDeletionStuck
        eval_time: 67m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: e, rule: dns}
            exp_annotations:
              summary: Rule dns has held a deletion for over an hour.
              description: "`epilogue status` lists the objects, each with its reason."
      - {alertname: EpilogueDeletionStuck, eval_time: 81m}

  - name: orphans that stay alert, across a change of leader
    interval: 1m
    input_series:
      - series: epilogue_orphaned_objects{job="epilogue",namespace="e",pod="a",rule="old"}
        values: 3x9 stale
      - series: epilogue_orphaned_objects{job="epilogue",namespace="e",pod="b",rule="old"}
        values: _x10 3x20
      - series: epilogue_orphaned_objects{job="epilogue",namespace="e",pod="b",rule="moved"}
        values: 1x5 0x25
    alert_rule_test:
      - {alertname: EpilogueOrphanedFinalizers, eval_time: 14m}
      - alertname: EpilogueOrphanedFinalizers
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: e, rule: old}
            exp_annotations:
              summary: Objects have a finalizer that rule old no longer finishes.
              description: Put the rule back, or take the finalizer off with `epilogue release`.

  - name: a tripped brake alerts at once
    interval: 1m
    input_series:
      - series: epilogue_brake_tripped{job="epilogue",namespace="e",pod="a",rule="dns"}
        values: 0 0 1 1 0
    alert_rule_test:
      - {alertname: EpilogueBrakeTripped, eval_time: 1m}
      - alertname: EpilogueBrakeTripped
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: e, rule: dns}
            exp_annotations:
              summary: The brake has stopped the cleanups of rule dns.
              description: Find out why so many objects were deleted. `epilogue resume` shows the backlog.
      - {alertname: EpilogueBrakeTripped, eval_time: 4m}

  - name: a fault that stays alerts once for both replicas
    interval: 1m
    input_series:
      - series: epilogue_load_faults{job="epilogue",namespace="e",pod="a"}
        values: 1 1 0 1x20
      - series: epilogue_load_faults{job="epilogue",namespace="e",pod="b"}
        values: 1 1 0 1x20
    alert_rule_test:
      - {alertname: EpilogueReloadFailed, eval_time: 11m}
      - alertname: EpilogueReloadFailed
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: e}
            exp_annotations:
              summary: A rule or a plugin does not load.
              description: Its last good version runs until the next restart. `epilogue status` names the fault.

  - name: a hand-over is quiet, but two standbys and no pods at all are not
    interval: 1m
    input_series:
      - series: epilogue_leader{job="epilogue",namespace="e",pod="a"}
        values: 1x4 0x25 stale
      - series: epilogue_leader{job="epilogue",namespace="e",pod="b"}
        values: 0x5 1x9 0x9 1x4 stale
      - series: epilogue_leader{job="another",namespace="f",pod="c"}
        values: 1x60
    alert_rule_test:
      - {alertname: EpilogueNoLeader, eval_time: 5m}
      - {alertname: EpilogueNoLeader, eval_time: 15m}
      - alertname: EpilogueNoLeader
        eval_time: 22m
        exp_alerts: &no-leader
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No Epilogue host is at work.
              description: Deletions of protected objects wait. Look at the pods and their logs.
      - {alertname: EpilogueNoLeader, eval_time: 28m}
      - {alertname: EpilogueNoLeader, eval_time: 50m, exp_alerts: *no-leader}

  - name: a watch that stays down alerts
    interval: 1m
    input_series:
      - series: epilogue_watch_up{job="epilogue",namespace="e",pod="a",kind="v1/Service"}
        values: 1 0x20
      - series: epilogue_watch_up{job="epilogue",namespace="e",pod="a",kind="v1/Pod"}
        values: 1 0 1x20
    alert_rule_test:
      - {alertname: EpilogueWatchDown, eval_time: 15m}
      - alertname: EpilogueWatchDown
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: e, kind: v1/Service}
            exp_annotations:
              summary: Epilogue cannot watch v1/Service.
              description: Its objects are neither protected nor cleaned. `epilogue status` says why.

  - name: failures that last alert, with their cause
    interval: 1m
    input_series:
      - series: epilogue_failing_objects{job="epilogue",namespace="e",pod="a",rule="dns",cause="protect"}
        values: 2x2 0 2x10
    alert_rule_test:
      - {alertname: EpilogueObjectsFailing, eval_time: 8m}
      - alertname: EpilogueObjectsFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: e, rule: dns, cause: protect}
            exp_annotations:
              summary: The host fails for objects of rule dns, at the step protect.
              description: They may be unprotected or stuck. `epilogue status` has the error and examples.

  - name: a ledger that nobody can write alerts
    interval: 1m
    input_series:
      - series: epilogue_ledger_up{job="epilogue",namespace="e",pod="a"}
        values: 1 0x15
    alert_rule_test:
      - {alertname: EpilogueLedgerFailing, eval_time: 10m}
      - alertname: EpilogueLedgerFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: e}
            exp_annotations:
              summary: No host can write the ledger.
              description: New rules protect nothing, and brakes admit nothing. `epilogue status` says why.

  - name: a rule without room alerts
    interval: 1m
    input_series:
      - series: epilogue_oversized_rules{job="epilogue",namespace="e",pod="a"}
        values: 0 1x15
    alert_rule_test:
      - {alertname: EpilogueLedgerFull, eval_time: 10m}
      - alertname: EpilogueLedgerFull
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: e}
            exp_annotations:
              summary: The ledger has no room for a rule.
              description: That rule is not in force as it is written. `epilogue status` names it.

  - name: a forgotten pause alerts
    interval: 1m
    input_series:
      - series: epilogue_rule_paused{job="epilogue",namespace="e",pod="a",rule="dns"}
        values: 1x70
    alert_rule_test:
      - {alertname: EpilogueRulePaused, eval_time: 59m}
      - alertname: EpilogueRulePaused
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: e, rule: dns}
            exp_annotations:
              summary: Rule dns has been paused for an hour.
              description: Its deletions wait until someone runs `epilogue resume`.
  - name: a leak, and a scan that fails
    interval: 1m
    input_series:
      - {series: 'epilogue_leaked_resources{job="epilogue", namespace="e", rule="dns"}', values: 2x70}
      - {series: 'epilogue_leaked_resources{job="epilogue", namespace="e", rule="fine"}', values: 0x70}
      - {series: 'epilogue_leak_scan_up{job="epilogue", namespace="e", rule="dns"}', values: 1x70}
      - {series: 'epilogue_leak_scan_up{job="epilogue", namespace="e", rule="blind"}', values: 0x70}
    alert_rule_test:
      - {alertname: EpilogueResourcesLeaked, eval_time: 14m}
      - alertname: EpilogueResourcesLeaked
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: e, rule: dns}
            exp_annotations:
              summary: Rule dns has resources that no object owns.
              description: "`epilogue leaks` lists them."
      - {alertname: EpilogueLeakScanFailing, eval_time: 59m}
      - alertname: EpilogueLeakScanFailing
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: e, rule: blind}
            exp_annotations:
              summary: Rule blind cannot be scanned for leaks.
              description: "`epilogue status` says why."
