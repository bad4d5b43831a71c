# The Doris operator puts these finalizers on its claims. Each counts only
# together with its own annotation, and neither is ever added here.
apiVersion: epilogue.dev/v1
kind: Rule
metadata:
  name: doris-cluster-claims
spec:
  match:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      when: object.metadata.?annotations[?"selectdb.doris.com/pvc-manager"].orValue("") == "operator"
  finalizer:
    name: selectdb.doris.com/pvc-finalizer
    add: false
  plugin: pvc-in-use
  allow:
    kubernetes:
      - {apiGroups: [""], resources: [pods], verbs: [list]}
---
apiVersion: epilogue.dev/v1
kind: Rule
metadata:
  name: doris-disaggregated-claims
spec:
  match:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      when: object.metadata.?annotations[?"apache.doris.org/pvc-manager"].orValue("") == "operator"
  finalizer:
    name: apache.doris.org/pvc-finalizer
    add: false
  plugin: pvc-in-use
  allow:
    kubernetes:
      - {apiGroups: [""], resources: [pods], verbs: [list]}
