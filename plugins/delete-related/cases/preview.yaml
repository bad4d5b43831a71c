name: deletes stage by stage, and only what belongs to this preview
object:
  apiVersion: v1
  kind: ConfigMap
  metadata: {name: pr-7, namespace: previews, uid: u7, labels: {example.com/preview: "true"}}
cluster:
  - apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata: {name: pr-7, namespace: edge, labels: {example.com/preview-uid: u7}, finalizers: [example.com/balancer]}
  - apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata: {name: pr-8, namespace: edge, labels: {example.com/preview-uid: u8}}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: pr-7, namespace: workers, labels: {example.com/preview-uid: u7}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: preview-pr-7, namespace: workers}}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: pr-7, labels: {example.com/preview-uid: u7}}
attempts:
  - calls:
      - list Ingress.networking.k8s.io -l example.com/preview-uid=u7
      - delete Ingress.networking.k8s.io pr-7 -n edge
      - list Ingress.*
    outcome: wait
    reason: stage 1 of 3
  - given: {remove: [Ingress/pr-7]}
    calls:
      - list Ingress.*
      - list Deployment.apps -n workers -l example.com/preview-uid=u7
      - {call: delete Deployment.apps pr-7 -n workers, body: {propagationPolicy: Foreground}}
      - list Deployment.*
    # A deletion in the foreground outlasts the call, until the garbage collector has seen to the pods.
    outcome: wait
    reason: stage 2 of 3
  - calls:
      - list Ingress.*
      - list Deployment.*
      - get ServiceAccount preview-pr-7 -n workers
      - list ClusterRoleBinding.*
      - delete ServiceAccount preview-pr-7 -n workers
      - delete ClusterRoleBinding.rbac.authorization.k8s.io pr-7
      - get ServiceAccount preview-pr-7 -n workers
      - list ClusterRoleBinding.*
    outcome: done
---
name: a list that fails does not pass for an empty one
object:
  apiVersion: v1
  kind: ConfigMap
  metadata: {name: pr-7, namespace: previews, labels: {example.com/preview: "true"}}
attempts:
  - {given: {apiError: 500}, outcome: retry, reason: stage 1 of 3}
---
name: finds a name in every namespace, and waits for a running pod to stop
object:
  apiVersion: v1
  kind: ConfigMap
  metadata: {name: pr-7, namespace: previews, labels: {example.com/preview: "true"}}
spec:
  config: {stages: [{apiVersion: v1, kind: Pod, allNamespaces: true, name: pr-7}]}
  allow:
    kubernetes: [{apiGroups: [""], resources: [pods], verbs: [list, delete], namespaces: ["*"]}]
cluster:
  - {apiVersion: v1, kind: Pod, metadata: {name: pr-7, namespace: edge}, spec: {nodeName: node-1}}
  - {apiVersion: v1, kind: Pod, metadata: {name: pr-7, namespace: workers}}
  - {apiVersion: v1, kind: Pod, metadata: {name: pr-8, namespace: workers}}
attempts:
  - calls:
      - list Pod --field-selector metadata.name=pr-7
      - delete Pod pr-7 -n edge
      - delete Pod pr-7 -n workers
      - list Pod *
    outcome: wait
    reason: edge/pr-7
  - {calls: [list Pod *], outcome: done}
