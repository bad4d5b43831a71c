name: holds the object when it returns no outcome
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}}
spec: {config: {action: nothing}}
attempts: [{outcome: stalled, reason: returned no outcome}]
---
name: explains an import that comes too late
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}}
spec: {config: {action: import}}
attempts: [{outcome: retry, reason: import it at the top of a module}]
---
name: adapts a client that was imported before the SDK
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}}
spec: {config: {action: urllib, urls: ["https://api.example.com/a"]}}
http: [{request: POST https://api.example.com/a, body: pong}]
attempts: [{outcome: done, reason: pong}]
