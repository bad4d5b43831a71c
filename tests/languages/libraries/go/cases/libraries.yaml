name: reads and deletes with the types of k8s.io/api, and logs with klog
object: {apiVersion: v1, kind: Service, metadata: {name: typed, namespace: shop}, spec: {type: NodePort}}
cluster: [{apiVersion: v1, kind: ConfigMap, metadata: {name: dns, labels: {owner: typed}}, data: {zone: eu}}]
attempts:
  - calls: [list ConfigMap -n shop -l owner=typed, delete ConfigMap dns -n shop]
    outcome: done
    reason: NodePort in [eu]
---
name: posts with http.DefaultClient
object: {apiVersion: v1, kind: Service, metadata: {name: client, namespace: shop}}
http: [{request: POST *, status: 201, headers: {x-reply: pong}, body: é}]
attempts:
  - calls: [{call: "POST https://api.example.com/forget?now=1", headers: {content-type: application/json}, body: {name: snow ☃}}]
    outcome: done
    reason: 201 pong é
---
name: posts with a clone of http.DefaultTransport
object: {apiVersion: v1, kind: Service, metadata: {name: clone, namespace: shop}}
http: [{request: POST *, status: 201, headers: {x-reply: pong}, body: é}]
attempts:
  - calls: [{call: "POST https://api.example.com/forget?now=1", headers: {content-type: application/json}, body: {name: snow ☃}}]
    outcome: done
    reason: 201 pong é
---
name: stalls when http.DefaultClient is denied
object: {apiVersion: v1, kind: Service, metadata: {name: client, namespace: shop}}
spec: {config: {url: "https://other.example.com"}}
attempts: [{outcome: stalled, reason: allow.http}]
---
name: stalls when a clone is denied
object: {apiVersion: v1, kind: Service, metadata: {name: clone, namespace: shop}}
spec: {config: {url: "https://other.example.com"}}
attempts: [{outcome: stalled, reason: allow.http}]
---
name: stalls when http.DefaultClient would turn a POST into a GET
object: {apiVersion: v1, kind: Service, metadata: {name: client, namespace: shop}}
http: [{request: POST *, status: 302, headers: {location: /login}}]
attempts: [{calls: [POST *], outcome: stalled, reason: a POST was redirected}]
---
name: stalls when a clone would turn a POST into a GET
object: {apiVersion: v1, kind: Service, metadata: {name: clone, namespace: shop}}
http: [{request: POST *, status: 302, headers: {location: /login}}]
attempts: [{calls: [POST *], outcome: stalled, reason: a POST was redirected}]
---
name: stalls when nethttp.Transport would turn a POST into a GET
object: {apiVersion: v1, kind: Service, metadata: {name: transport, namespace: shop}}
http: [{request: POST *, status: 302, headers: {location: /login}}]
attempts: [{calls: [POST *], outcome: stalled, reason: a POST was redirected}]
---
name: follows a redirect that keeps the method
object: {apiVersion: v1, kind: Service, metadata: {name: client, namespace: shop}}
http:
  - {request: POST */forget*, status: 307, headers: {location: /moved}}
  - {request: POST */moved, status: 201, headers: {x-reply: pong}, body: é}
attempts: [{calls: [POST *, {call: POST */moved, body: {name: snow ☃}}], outcome: done, reason: 201 pong é}]
---
name: shows a redirect to a client that does not follow it
object: {apiVersion: v1, kind: Service, metadata: {name: unfollowed, namespace: shop}}
http: [{request: POST *, status: 303, headers: {location: /login}}]
attempts: [{calls: [POST *], outcome: done, reason: "303"}]
---
name: stalls when go-redis is denied
object: {apiVersion: v1, kind: Service, metadata: {name: redis, namespace: shop}}
spec: {config: {url: "", redis: "other:6379"}}
attempts: [{outcome: stalled, reason: allow.tcp}]
---
name: explains a file
object: {apiVersion: v1, kind: Service, metadata: {name: file, namespace: shop}}
attempts: [{outcome: retry, reason: "open settings.json: Bad file number; a plugin has no files, so use go:embed"}]
---
name: explains a socket to an address
object: {apiVersion: v1, kind: Service, metadata: {name: socket, namespace: shop}}
spec: {config: {url: "http://127.0.0.1:1"}}
attempts: [{calls: [], outcome: retry, reason: "Connection refused; a plugin has no sockets, so give the client http.DefaultClient"}]
---
name: explains a socket to a name
object: {apiVersion: v1, kind: Service, metadata: {name: socket, namespace: shop}}
attempts: [{calls: [], outcome: retry, reason: "a plugin has no sockets"}]
---
name: explains a process
object: {apiVersion: v1, kind: Service, metadata: {name: process, namespace: shop}}
attempts: [{outcome: retry, reason: "a plugin cannot start a program"}]
