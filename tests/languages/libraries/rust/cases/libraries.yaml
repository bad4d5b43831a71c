name: lists, creates and deletes with the types of k8s-openapi
object: {apiVersion: v1, kind: Service, metadata: {name: typed, namespace: shop}, spec: {type: NodePort}}
cluster: [{apiVersion: v1, kind: ConfigMap, metadata: {name: dns, labels: {owner: typed}}, data: {zone: eu}}]
attempts:
  - calls:
      - list ConfigMap -n shop -l owner=typed
      - {call: create ConfigMap dns-archive -n shop, body: {data: {zone: eu}}}
      - delete ConfigMap dns -n shop
    outcome: done
    reason: NodePort left dns-archive
---
name: knows that a time has passed
object: {apiVersion: v1, kind: Service, metadata: {name: clock, namespace: shop, creationTimestamp: "2025-01-01T00:00:00Z"}}
attempts: [{outcome: done, reason: "the pause has passed: true"}]
---
name: knows that a time is yet to come
object: {apiVersion: v1, kind: Service, metadata: {name: clock, namespace: shop, creationTimestamp: "2125-01-01T00:00:00Z"}}
attempts: [{outcome: retry, reason: too early}]
---
name: explains a file
object: {apiVersion: v1, kind: Service, metadata: {name: file, namespace: shop}}
attempts: [{calls: [], outcome: retry, reason: "operation not supported on this platform; a plugin has no files"}]
---
name: explains a socket, in a panic
object: {apiVersion: v1, kind: Service, metadata: {name: socket, namespace: shop}}
attempts: [{calls: [], outcome: retry, reason: "epilogue_sdk::tcp"}]
---
name: explains a thread
object: {apiVersion: v1, kind: Service, metadata: {name: thread, namespace: shop}}
attempts: [{calls: [], outcome: retry, reason: "a plugin has one thread"}]
---
name: explains std::time
object: {apiVersion: v1, kind: Service, metadata: {name: time, namespace: shop}}
attempts: [{calls: [], outcome: retry, reason: "time not implemented on this platform; a plugin reads the time with epilogue_sdk::clock"}]
---
name: explains a sleep
object: {apiVersion: v1, kind: Service, metadata: {name: sleep, namespace: shop}}
attempts: [{calls: [], outcome: retry, reason: "return Outcome::wait"}]
---
name: explains a handle that the host does not know
object: {apiVersion: v1, kind: Service, metadata: {name: stale, namespace: shop}}
attempts: [{calls: [], outcome: retry, reason: "a file or a socket that is closed, or that was opened during its build"}]
