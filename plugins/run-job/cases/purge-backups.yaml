name: runs the Job once, and lets it expire after it has succeeded
object:
  apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, namespace: shop, uid: u1, labels: {example.com/backups: s3}}
attempts:
  - calls:
      - get Job.batch purge-backups-u1 -n cleanup
      - get Job.batch retire-* -n cleanup
      - call: create Job.batch purge-backups-u1 -n cleanup
        body:
          spec:
            template:
              spec:
                restartPolicy: Never
                containers: [{args: [s3, rm, --recursive, "s3://example-backups/u1/"]}]
    outcome: wait
  - given:
      patch: {Job/purge-backups-u1: {status: {active: 1}}}
    calls: [get Job.batch purge-backups-u1 -n cleanup]
    outcome: wait
    reason: is running
  - given:
      patch: {Job/purge-backups-u1: {status: {active: 0, conditions: [{type: Complete, status: "True"}]}}}
    calls:
      - get Job.batch purge-backups-u1 -n cleanup
      - {call: patch Job.batch purge-backups-u1 -n cleanup, body: {spec: {ttlSecondsAfterFinished: 600}}}
    outcome: done
again:
  attempts:
    - calls: [get Job.*, patch Job.*]
      outcome: done
---
name: a Job that failed holds the object, and runs again once it is deleted
object:
  apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, namespace: shop, labels: {example.com/backups: s3}}
attempts:
  - {outcome: wait, reason: was created}
  - given:
      patch: {Job/*: {status: {conditions: [{type: Failed, status: "True", reason: BackoffLimitExceeded}]}}}
    outcome: stalled
    reason: BackoffLimitExceeded
  - {given: {remove: [Job/*]}, outcome: wait, reason: was created}
---
name: says why the Job has no pod, and then why its pod does not start
object:
  apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, namespace: shop, uid: u1, labels: {example.com/backups: s3}}
attempts:
  - {outcome: wait, reason: was created}
  - given:
      patch: {Job/*: {metadata: {uid: j1}}}
      add:
        - apiVersion: v1
          kind: Event
          metadata: {name: refusal, namespace: cleanup}
          involvedObject: {kind: Job, name: purge-backups-u1, namespace: cleanup, uid: j1}
          reason: FailedCreate
          message: exceeded quota
    calls: [get Job.*, "list Event -n cleanup --field-selector involvedObject.uid=j1,reason=FailedCreate"]
    outcome: stalled
    reason: exceeded quota
  - given:
      patch: {Job/*: {status: {active: 1, ready: 0}}}
      add:
        - apiVersion: v1
          kind: Pod
          metadata: {name: purge-backups-u1-x, namespace: cleanup, labels: {job-name: purge-backups-u1}}
          status: {phase: Pending, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]}
    calls: [get Job.*, list Pod -n cleanup -l job-name=purge-backups-u1]
    outcome: stalled
    reason: cannot be scheduled
---
name: reads the pod's Events if it may not list pods
object:
  apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, namespace: shop, uid: u1, labels: {example.com/backups: s3}}
spec:
  allow:
    kubernetes:
      - {apiGroups: [batch], resources: [jobs], verbs: [get, create, patch, delete], namespaces: [cleanup]}
      - {apiGroups: [""], resources: [events], verbs: [list], namespaces: [cleanup]}
cluster:
  - apiVersion: v1
    kind: Event
    metadata: {name: pull, namespace: cleanup}
    involvedObject: {kind: Pod, name: purge-backups-u1-x, namespace: cleanup}
    reason: Failed
    message: ErrImagePull
attempts:
  - {outcome: wait, reason: was created}
  - given: {patch: {Job/*: {status: {active: 1, ready: 0}}}}
    calls: [get Job.*, list Pod * (denied), list Event -n cleanup --field-selector involvedObject.kind=Pod]
    outcome: stalled
    reason: cannot pull its image
---
name: a retirement deletes the Job that has succeeded
cause: retired
object:
  apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, namespace: shop, labels: {example.com/backups: s3}}
attempts:
  - {outcome: wait, reason: was created}
  - given: {patch: {Job/*: {status: {conditions: [{type: Complete, status: "True"}]}}}}
    calls: [get Job.batch retire-*, delete Job.batch retire-*]
    outcome: done
