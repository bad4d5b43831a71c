name: deletes the record, and waits until it is gone
object:
  apiVersion: v1
  kind: Service
  metadata: {name: web, namespace: shop, labels: {dns: managed}}
  spec: {type: LoadBalancer}
http:
  - {request: DELETE https://dns.example.com/v1/records/shop/web, status: 202}
  - {request: GET https://dns.example.com/v1/records/shop/web, status: 200}
  - {request: GET https://dns.example.com/v1/records/shop/web, status: 404}
  - {request: GET https://dns.example.com/v1/records, status: 200}
attempts:
  - calls:
      - DELETE https://dns.example.com/v1/records/shop/web
      - GET https://dns.example.com/v1/records/shop/web
    outcome: wait
  - calls:
      - GET https://dns.example.com/v1/records/shop/web
      - GET https://dns.example.com/v1/records
    outcome: done
---
name: retries an outage, and stalls on a refusal
object:
  apiVersion: v1
  kind: Service
  metadata: {name: web, namespace: shop, labels: {dns: managed}}
  spec: {type: LoadBalancer}
http:
  - {request: DELETE *, error: connection refused}
  - {request: DELETE *, status: 503}
  - {request: DELETE *, status: 403, body: the token is read-only}
attempts:
  - {outcome: retry, reason: connection refused}
  - {outcome: retry, reason: "503"}
  - {outcome: stalled, reason: the token is read-only}
---
name: does not trust a checkpoint that was read back from the object
object:
  apiVersion: v1
  kind: Service
  metadata: {name: web, namespace: shop, labels: {dns: managed}}
  spec: {type: LoadBalancer}
http:
  - {request: DELETE *, status: 202}
  - {request: GET *, status: 200}
attempts:
  - {calls: [DELETE *, GET *], outcome: wait}
  - {given: {restart: true}, calls: [DELETE *, GET *], outcome: wait}
---
name: does not believe a 404 from a path that the server does not know
object:
  apiVersion: v1
  kind: Service
  metadata: {name: web, namespace: shop, uid: u, labels: {dns: managed}}
  spec: {type: LoadBalancer}
http:
  - {request: DELETE *, status: 404}
  - {request: GET *, status: 404}
attempts:
  - {calls: [DELETE *, GET https://dns.example.com/v1/records], outcome: stalled, reason: the path may be wrong}
---
name: sends the request again after six polls, and at once for a person
object:
  apiVersion: v1
  kind: Service
  metadata: {name: web, namespace: shop, uid: u, labels: {dns: managed}}
  spec: {type: LoadBalancer}
http:
  - {request: DELETE *, status: 202}
  - {request: DELETE *, status: 409}
  - {request: GET *, status: 200}
attempts:
  - {calls: [{call: DELETE *, headers: {Idempotency-Key: u-dns-record-1}}, GET *], outcome: wait}
  - {calls: [GET *], outcome: wait}
  - {calls: [GET *], outcome: wait}
  - {calls: [GET *], outcome: wait}
  - {calls: [GET *], outcome: wait}
  - {calls: [GET *], outcome: wait}
  - {calls: [{call: DELETE *, headers: {Idempotency-Key: u-dns-record-1-7}}, GET *], outcome: wait}
  - {calls: [GET *], outcome: wait, reason: the repeated DELETE answered 409}
  - given: {retry: true}
    calls: [{call: DELETE *, headers: {Idempotency-Key: u-dns-record-1-9}}, GET *]
    outcome: wait
  - {calls: [GET *], outcome: wait}
---
name: keeps a key only while the result of its request is unknown
object:
  apiVersion: v1
  kind: Service
  metadata: {name: web, namespace: shop, uid: u, labels: {dns: managed}}
  spec: {type: LoadBalancer}
http:
  - {request: DELETE *, error: connection reset}
  - {request: DELETE *, status: 500}
  - {request: DELETE *, error: connection reset}
  - {request: DELETE *, status: 504}
attempts:
  - {calls: [{call: DELETE *, headers: {Idempotency-Key: u-dns-record-1}}], outcome: retry}
  - {calls: [{call: DELETE *, headers: {Idempotency-Key: u-dns-record-1}}], outcome: retry}
  - {calls: [{call: DELETE *, headers: {Idempotency-Key: u-dns-record-1-3}}], outcome: retry}
  - {calls: [{call: DELETE *, headers: {Idempotency-Key: u-dns-record-1-3}}], outcome: retry}
  - {calls: [{call: DELETE *, headers: {Idempotency-Key: u-dns-record-1-3}}], outcome: retry}
  - {calls: [{call: DELETE *, headers: {Idempotency-Key: u-dns-record-1-6}}], outcome: retry}
