# Each case makes calls that the random sequences do not. The test compares the replies.
name: a namespace that is being deleted takes nothing new
object: {apiVersion: v1, kind: LimitRange, metadata: {name: target, namespace: shop}}
cluster:
  - {apiVersion: v1, kind: Namespace, metadata: {name: going, deletionTimestamp: "2025-01-01T00:00:00Z"}}
spec:
  config:
    then: wait
    calls: [{kube: {verb: create, kind: ConfigMap, namespace: going, body: {metadata: {name: a}}}}]
attempts: [{outcome: wait}]
---
name: a namespace outlasts its deletion
object: {apiVersion: v1, kind: LimitRange, metadata: {name: target, namespace: shop}}
cluster:
  - {apiVersion: v1, kind: Namespace, metadata: {name: preview, uid: its-uid}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: kube-system, uid: system-uid}}
spec:
  config:
    then: wait
    calls:
      - kube: {verb: delete, kind: Namespace, name: preview, body: its-uid}
      - kube: {verb: get, kind: Namespace, name: preview}
      - kube: {verb: delete, kind: Namespace, name: preview, body: its-uid}
      - kube: {verb: patch, kind: Namespace, name: preview, body: {metadata: {labels: {a: b}}}}
      - kube: {verb: list, kind: Namespace, options: {labelSelector: kubernetes.io/metadata.name=preview}}
      - kube: {verb: list, kind: Namespace, options: {fieldSelector: metadata.namespace=a}}
      - kube: {verb: delete, kind: Namespace, name: kube-system, body: system-uid}
      - kube: {verb: create, kind: Namespace, body: {metadata: {name: a.b}}}
attempts: [{outcome: wait}]
---
name: Events, Services and roles
object: {apiVersion: v1, kind: LimitRange, metadata: {name: target, namespace: shop}}
cluster:
  - apiVersion: v1
    kind: Event
    metadata: {name: a, uid: its-uid}
    involvedObject: {kind: Pod, name: a, namespace: shop}
    source: {component: kubelet}
  - {apiVersion: v1, kind: Service, metadata: {name: web}}
spec:
  config:
    then: wait
    calls:
      - kube: {verb: list, kind: Event, options: {fieldSelector: "source=kubelet,involvedObject.kind=Pod"}}
      - kube: {verb: list, kind: Event, options: {fieldSelector: message=a}}
      - kube: {verb: delete, kind: Event, name: a, body: its-uid, options: {propagationPolicy: Foreground}}
      - kube: {verb: get, kind: Event, name: a}
      - kube: {verb: list, kind: Service, options: {fieldSelector: spec.type=ClusterIP}}
      - kube: {verb: create, kind: Service, body: {metadata: {name: 1a}, spec: {ports: [{port: 80}]}}}
      - kube: {verb: create, apiVersion: rbac.authorization.k8s.io/v1, kind: Role, body: {metadata: {name: "a:B"}}}
      - kube: {verb: list, apiVersion: apps/v1, kind: ReplicaSet, options: {fieldSelector: status.replicas=0}}
      - kube: {verb: list, kind: ReplicationController, options: {fieldSelector: status.replicas=0}}
      - kube: {verb: list, kind: Node, options: {fieldSelector: spec.unschedulable=false}}
      - kube: {verb: list, kind: PersistentVolume, options: {fieldSelector: metadata.namespace=a}}
      - kube: {verb: list, kind: PersistentVolumeClaim, options: {fieldSelector: status.phase=Bound}}
attempts: [{outcome: wait}]
