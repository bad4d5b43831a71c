# The chart puts its own job and namespace in place of each job="epilogue".
groups:
  - name: epilogue
    rules:
      - alert: EpilogueDeletionStuck
        expr: max by (namespace, rule) (epilogue_oldest_held_age_seconds{job="epilogue"}) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Rule {{ $labels.rule }} has held a deletion for over an hour.
          description: "`epilogue status` lists the objects, each with its reason."
      - alert: EpilogueObjectsFailing
        expr: max by (namespace, rule, cause) (epilogue_failing_objects{job="epilogue"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The host fails for objects of rule {{ $labels.rule }}, at the step {{ $labels.cause }}.
          description: They may be unprotected or stuck. `epilogue status` has the error and examples.
      - alert: EpilogueLedgerFailing
        expr: max by (namespace) (epilogue_ledger_up{job="epilogue"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No host can write the ledger.
          description: New rules protect nothing, and brakes admit nothing. `epilogue status` says why.
      - alert: EpilogueLedgerFull
        expr: max by (namespace) (epilogue_oversized_rules{job="epilogue"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The ledger has no room for a rule.
          description: That rule is not in force as it is written. `epilogue status` names it.
      - alert: EpilogueRulePaused
        expr: max by (namespace, rule) (epilogue_rule_paused{job="epilogue"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Rule {{ $labels.rule }} has been paused for an hour.
          description: Its deletions wait until someone runs `epilogue resume`.
      - alert: EpilogueOrphanedFinalizers
        expr: max by (namespace, rule) (epilogue_orphaned_objects{job="epilogue"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Objects have a finalizer that rule {{ $labels.rule }} no longer finishes.
          description: Put the rule back, or take the finalizer off with `epilogue release`.
      - alert: EpilogueBrakeTripped
        expr: max by (namespace, rule) (epilogue_brake_tripped{job="epilogue"}) > 0
        labels: {severity: critical}
        annotations:
          summary: The brake has stopped the cleanups of rule {{ $labels.rule }}.
          description: Find out why so many objects were deleted. `epilogue resume` shows the backlog.
      - alert: EpilogueReloadFailed
        expr: max by (namespace) (epilogue_load_faults{job="epilogue"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A rule or a plugin does not load.
          description: Its last good version runs until the next restart. `epilogue status` names the fault.
      - alert: EpilogueNoLeader
        expr: absent(epilogue_leader{job="epilogue"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Epilogue host is at work.
          description: Deletions of protected objects wait. Look at the pods and their logs.
      - alert: EpilogueWatchDown
        expr: max by (namespace, kind, watched_namespace) (epilogue_watch_up{job="epilogue"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Epilogue cannot watch {{ $labels.kind }}.
          description: Its objects are neither protected nor cleaned. `epilogue status` says why.
      - alert: EpilogueResourcesLeaked
        expr: max by (namespace, rule) (epilogue_leaked_resources{job="epilogue"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Rule {{ $labels.rule }} has resources that no object owns.
          description: "`epilogue leaks` lists them."
      - alert: EpilogueLeakScanFailing
        expr: max by (namespace, rule) (epilogue_leak_scan_up{job="epilogue"}) == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Rule {{ $labels.rule }} cannot be scanned for leaks.
          description: "`epilogue status` says why."
