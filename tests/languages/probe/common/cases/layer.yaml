name: knows its target
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop, uid: its-uid}, spec: {type: NodePort}}
attempts: [{outcome: done, reason: v1 Service shop/web its-uid NodePort by probe deleted 1}]
---
name: knows a retirement
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {type: NodePort}}
cause: retired
attempts: [{outcome: done, reason: by probe retired 1}]
---
name: keeps a checkpoint, and ignores one that is not JSON
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}}
spec: {config: {action: resume}}
checkpoint: "{"
attempts:
  - {outcome: wait, reason: "attempt 1 found 0, held"}
  - {outcome: wait, reason: "attempt 2 found 1, held"}
  - {given: {restart: true}, outcome: wait, reason: "attempt 3 found 2, restored"}
---
name: lists by both selectors, and does not take an outage for an empty list
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}}
spec: {config: {action: sweep}}
cluster:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: ours, labels: {owner: web}}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: spared, labels: {owner: web}}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}}
attempts:
  - {given: {apiError: 503}, outcome: retry}
  - calls:
      - list ConfigMap -n shop -l owner=web --field-selector metadata.name!=spared
      - delete ConfigMap ours -n shop
    outcome: done
    reason: deleted 1
---
name: writes, and takes only a 404 for gone
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}}
spec: {config: {action: write}}
attempts:
  - {given: {apiError: 500}, calls: [get Job.batch note -n shop], outcome: retry}
  - calls:
      - get Job.batch note -n shop
      - {call: create Job.batch note -n shop, body: {metadata: {name: note}}}
      - {call: patch Job.batch note -n shop, body: [{op: add, path: /metadata/labels, value: {step: one}}]}
      - {call: patch Job.batch note -n shop --subresource status, body: {status: {active: 1}}}
      - get Job.batch note -n shop
      - delete Job.batch note -n shop
      - delete Job.batch note -n shop
    outcome: done
    reason: step one
---
name: stalls on a denial
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}}
spec: {config: {action: write}, allow: {kubernetes: [{apiGroups: [""], resources: [configmaps], verbs: [list]}]}}
attempts: [{outcome: stalled, reason: allow.kubernetes}]
---
name: posts JSON, and reads the reply
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}}
spec: {config: {action: post, urls: ["https://api.example.com/a?key=hush"]}}
http:
  - {request: POST *, status: 429, headers: {retry-after: "7"}, body: slow down}
  - {request: POST *, status: 302, headers: {location: /b}}
  - {request: POST *, headers: {x-reply: pong}, body: "é"}
attempts:
  - {outcome: retry, reason: "POST https://api.example.com/a answered 429: slow down"}
  - {calls: [POST *], outcome: stalled, reason: answered 302}
  - calls: [{call: POST *, headers: {content-type: application/json, x-probe: ping}, body: {text: "snow ☃"}}]
    outcome: done
    reason: 2 bytes, pong
---
name: holds the object when it crashes
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}}
spec: {config: {action: crash}}
attempts: [{outcome: retry, reason: the tape ran out}]
---
name: runs SQL, and tells a refusal that may pass from one that will not
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}}
spec: {config: {action: sql}}
sql:
  - {statement: SELECT *, sqlstate: "40P01", error: deadlock}
  - {statement: SELECT *, sqlstate: "42501", error: not yours}
  - {statement: SELECT *, columns: [name], rows: [["é"]]}
  - {statement: DELETE *, count: 3}
attempts:
  - {outcome: retry, reason: deadlock (SQLSTATE 40P01)}
  - {outcome: stalled, reason: not yours}
  - calls: [{call: "sql main: SELECT name FROM t WHERE a = $1", body: [web]}, 'sql main: DELETE FROM "é"']
    outcome: done
    reason: name, 3 rows
---
name: speaks TCP until the server closes
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}}
spec: {config: {action: tcp}}
tcp:
  - {address: "cache:6379", error: refused}
  - {address: "cache:6379", reply: "hello "}
  - {address: "cache:6379", send: DEL web, replyBase64: w6k=, close: true}
attempts:
  - {outcome: retry, reason: "cannot connect to cache:6379: refused"}
  - {outcome: done, reason: got hello é}
---
name: stalls on a connection that is not allowed
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}}
spec: {config: {action: tcp}, allow: {kubernetes: [{apiGroups: [""], resources: [configmaps], verbs: [list]}]}}
attempts: [{calls: ["tcp connect cache:6379 (denied)"], outcome: stalled, reason: allow.tcp}]
---
name: keeps a memo until a restart, and has the host read its config
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}}
spec: {config: {action: memo}}
attempts:
  - {outcome: wait, reason: "memo 0: config.action: is not a CEL field"}
  - {outcome: wait, reason: memo 1}
  - {given: {restart: true}, outcome: wait, reason: memo 0}
