name: holds the object when it returns no outcome
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}}
spec: {config: {action: nothing}}
attempts: [{outcome: stalled, reason: returned no outcome}]
---
name: says what would allow a fetch
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}}
spec: {config: {action: fetch, urls: ["https://other.example.com/a"]}}
attempts: [{calls: [POST https://other.example.com/a (denied)], outcome: retry, reason: allow.http}]
---
name: posts with fetch
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}}
spec: {config: {action: fetch, urls: ["https://api.example.com/a"]}}
http: [{request: POST *, headers: {x-reply: pong}, body: "é"}]
attempts:
  - calls: [{call: POST *, headers: {content-type: application/json, x-probe: ping}, body: {text: "snow ☃"}}]
    outcome: done
    reason: 2 bytes, pong
---
name: fetches as often as it likes
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}}
spec: {config: {action: fetch-often, urls: ["https://api.example.com/a"]}}
http: [{request: POST *, body: x}]
attempts: [{outcome: done, reason: 1000 bytes}]
---
name: sends as often as it likes, and takes a reply with no body
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}}
spec: {config: {action: post-often, urls: ["https://api.example.com/a"]}}
http: [{request: POST *, status: 204}, {request: POST *, headers: {x-reply: pong}, body: x}]
attempts: [{outcome: done, reason: "999 bytes, pong"}]
---
name: may start eight requests, and gets no reply to one that it has cancelled
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}}
spec: {config: {action: start-many, urls: ["https://api.example.com/a"]}}
http: [{request: POST *}]
attempts: [{outcome: done, reason: "8 started requests at once; only the last is answered: true"}]
