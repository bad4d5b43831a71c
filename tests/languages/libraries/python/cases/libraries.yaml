name: posts with urllib
object: {apiVersion: v1, kind: Service, metadata: {name: urllib, namespace: shop}}
http: [{request: POST *, status: 201, headers: {x-reply: pong}, body: {left: é}}]
attempts:
  - calls: [{call: "POST https://api.example.com/forget?now=1", headers: {content-type: application/json}, body: {name: snow ☃}}]
    outcome: done
    reason: 201 pong é
---
name: retries when urllib fails
object: {apiVersion: v1, kind: Service, metadata: {name: urllib, namespace: shop}}
http: [{request: POST *, error: connection refused}, {request: POST *, status: 503}]
attempts: [{outcome: retry, reason: connection refused}, {outcome: retry, reason: "503"}]
---
name: stalls when urllib is denied
object: {apiVersion: v1, kind: Service, metadata: {name: urllib, namespace: shop}}
spec: {config: {url: "https://other.example.com"}}
attempts: [{outcome: stalled, reason: allow.http}]
---
name: posts with requests
object: {apiVersion: v1, kind: Service, metadata: {name: requests, namespace: shop}}
http: [{request: POST *, status: 201, headers: {x-reply: pong}, body: {left: é}}]
attempts:
  - calls: [{call: "POST https://api.example.com/forget?now=1", headers: {content-type: application/json}, body: {name: snow ☃}}]
    outcome: done
    reason: 201 pong é
---
name: retries when requests fails
object: {apiVersion: v1, kind: Service, metadata: {name: requests, namespace: shop}}
http: [{request: POST *, error: connection refused}, {request: POST *, status: 503}]
attempts: [{outcome: retry, reason: connection refused}, {outcome: retry, reason: "503"}]
---
name: stalls when requests is denied
object: {apiVersion: v1, kind: Service, metadata: {name: requests, namespace: shop}}
spec: {config: {url: "https://other.example.com"}}
attempts: [{outcome: stalled, reason: allow.http}]
---
name: posts with httpx
object: {apiVersion: v1, kind: Service, metadata: {name: httpx, namespace: shop}}
http: [{request: POST *, status: 201, headers: {x-reply: pong}, body: {left: é}}]
attempts:
  - calls: [{call: "POST https://api.example.com/forget?now=1", headers: {content-type: application/json}, body: {name: snow ☃}}]
    outcome: done
    reason: 201 pong é
---
name: retries when httpx fails
object: {apiVersion: v1, kind: Service, metadata: {name: httpx, namespace: shop}}
http: [{request: POST *, error: connection refused}, {request: POST *, status: 503}]
attempts: [{outcome: retry, reason: connection refused}, {outcome: retry, reason: "503"}]
---
name: stalls when httpx is denied
object: {apiVersion: v1, kind: Service, metadata: {name: httpx, namespace: shop}}
spec: {config: {url: "https://other.example.com"}}
attempts: [{outcome: stalled, reason: allow.http}]
---
name: sends thousands of requests
object: {apiVersion: v1, kind: Service, metadata: {name: often, namespace: shop}}
spec: {limits: {timeout: 5m}}
http: [{request: GET *, body: x}]
attempts: [{outcome: done, reason: 2200 letters}]
---
name: reads S3's errors with boto3, over HTTPS
object: {apiVersion: v1, kind: Service, metadata: {name: s3, namespace: shop}}
http: [{request: PUT *, status: 404, body: <Error><Code>NoSuchBucket</Code></Error>}]
attempts: [{calls: [PUT https://api.example.com/shop/CLOSING], outcome: done, reason: there is no bucket}]
---
name: explains a boto3 client that the build did not make
object: {apiVersion: v1, kind: Service, metadata: {name: service, namespace: shop}}
attempts: [{calls: [], outcome: retry, reason: "make each kind of boto3 client and paginator once"}]
---
name: explains a file
object: {apiVersion: v1, kind: Service, metadata: {name: file, namespace: shop}}
attempts: [{calls: [], outcome: retry, reason: "FileNotFoundError: [Errno 44] No such file or directory: 'settings.json'; a plugin has no files"}]
---
name: explains a file that the build left open
object: {apiVersion: v1, kind: Service, metadata: {name: stale, namespace: shop}}
attempts: [{calls: [], outcome: retry, reason: "Bad file descriptor; a plugin has no files"}]
---
name: explains a socket
object: {apiVersion: v1, kind: Service, metadata: {name: socket, namespace: shop}}
attempts: [{calls: [], outcome: retry, reason: "PermissionError: [Errno 2] a plugin has no sockets"}]
---
name: explains a look-up of a name
object: {apiVersion: v1, kind: Service, metadata: {name: lookup, namespace: shop}}
attempts: [{calls: [], outcome: retry, reason: "a plugin has no sockets, so use urllib"}]
---
name: explains a thread
object: {apiVersion: v1, kind: Service, metadata: {name: thread, namespace: shop}}
attempts: [{calls: [], outcome: retry, reason: "RuntimeError: can't start new thread; a plugin has one thread"}]
---
name: explains a process
object: {apiVersion: v1, kind: Service, metadata: {name: process, namespace: shop}}
attempts: [{calls: [], outcome: retry, reason: "a plugin cannot start a program"}]
---
name: explains asyncio
object: {apiVersion: v1, kind: Service, metadata: {name: asyncio, namespace: shop}}
attempts: [{calls: [], outcome: retry, reason: "without asyncio"}]
