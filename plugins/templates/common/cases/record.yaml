# `epilogue test` runs each case offline. One that ends in `done` runs a second time, as it may in a cluster.
name: deletes the record
object:
  apiVersion: v1
  kind: Service
  metadata: {name: web, namespace: shop, labels: {dns: managed}}
http:
  - {request: DELETE https://dns.example.com/v1/records/shop/web, status: 204}
  - {request: GET https://dns.example.com/v1/records/, status: 200}
attempts:
  - calls: [DELETE https://dns.example.com/v1/records/shop/web]
    outcome: done
---
name: waits while the server is working on it
object:
  apiVersion: v1
  kind: Service
  metadata: {name: web, namespace: shop, labels: {dns: managed}}
http:
  - {request: DELETE *, status: 202}
  - {request: DELETE *, status: 404}
  - {request: GET https://dns.example.com/v1/records/, status: 200}
attempts:
  - {outcome: wait, reason: being removed}
  - {outcome: done}
---
name: retries an outage, and stalls on a refusal or a wrong path
object:
  apiVersion: v1
  kind: Service
  metadata: {name: web, namespace: shop, labels: {dns: managed}}
http:
  - {request: DELETE *, error: connection refused}
  - {request: DELETE *, status: 503}
  - {request: DELETE *, status: 403, body: the token is read-only}
  - {request: DELETE *, status: 404}
  - {request: GET *, status: 404}
  - {request: GET *, status: 302, headers: {location: /login}}
attempts:
  - {outcome: retry, reason: connection refused}
  - {outcome: retry, reason: answered 503}
  - {outcome: stalled, reason: the token is read-only}
  - {outcome: stalled, reason: answered 404}
  - {outcome: stalled, reason: answered 302}
