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
name: stalls when urllib would turn a POST into a GET
object: {apiVersion: v1, kind: Service, metadata: {name: urllib, namespace: shop}}
http: [{request: POST *, status: 302, headers: {location: /login}}]
attempts: [{calls: [POST *], outcome: stalled, reason: a POST was redirected}]
---
name: stalls when requests would turn a POST into a GET
object: {apiVersion: v1, kind: Service, metadata: {name: requests, namespace: shop}}
http: [{request: POST *, status: 302, headers: {location: /login}}]
attempts: [{calls: [POST *], outcome: stalled, reason: a POST was redirected}]
---
name: stalls when httpx would turn a POST into a GET
object: {apiVersion: v1, kind: Service, metadata: {name: httpx, namespace: shop}}
http: [{request: POST *, status: 302, headers: {location: /login}}]
attempts: [{calls: [POST *], outcome: stalled, reason: a POST was redirected}]
---
name: stalls when urllib3 would turn a DELETE into a GET
object: {apiVersion: v1, kind: Service, metadata: {name: urllib3, namespace: shop}}
http: [{request: DELETE *, status: 303, headers: {location: /login}}]
attempts: [{calls: [DELETE *], outcome: stalled, reason: a DELETE was redirected}]
---
name: stalls when a pool of urllib3 would turn a DELETE into a GET
object: {apiVersion: v1, kind: Service, metadata: {name: pool, namespace: shop}}
http: [{request: DELETE *, status: 303, headers: {location: /login}}]
attempts: [{calls: [DELETE *], outcome: stalled, reason: a DELETE was redirected}]
---
name: stalls when urllib3 would send a DELETE to a login page
object: {apiVersion: v1, kind: Service, metadata: {name: urllib3, namespace: shop}}
http: [{request: DELETE *, status: 302, headers: {location: /login}}]
attempts: [{calls: [DELETE *], outcome: stalled, reason: a DELETE was redirected}]
---
name: stalls when requests would repeat a PATCH without its body
object: {apiVersion: v1, kind: Service, metadata: {name: patch, namespace: shop}}
http: [{request: PATCH *, status: 301, headers: {location: /record/}}]
attempts: [{calls: [PATCH *], outcome: stalled, reason: a PATCH was redirected}]
---
name: follows a redirect that keeps the method
object: {apiVersion: v1, kind: Service, metadata: {name: httpx, namespace: shop}}
http:
  - {request: POST */forget*, status: 307, headers: {location: /moved}}
  - {request: POST */moved, status: 201, headers: {x-reply: pong}, body: {left: é}}
attempts: [{calls: [POST *, {call: POST */moved, body: {name: snow ☃}}], outcome: done, reason: 201 pong é}]
---
name: shows a redirect to a client that does not follow it, and follows that of a GET
object: {apiVersion: v1, kind: Service, metadata: {name: unfollowed, namespace: shop}}
http:
  - {request: POST *, status: 303, headers: {location: /job}}
  - {request: GET */job, status: 302, headers: {location: /result}}
  - {request: GET */result}
attempts: [{outcome: done, reason: 303 303 200 200 200 200}]
---
name: raises URLError when urllib cannot connect
object: {apiVersion: v1, kind: Service, metadata: {name: unreachable, namespace: shop}}
http: [{request: GET *, error: connection refused}]
attempts: [{outcome: done, reason: connection refused}]
---
name: sends a complete request whose reply is never read, and no other
object: {apiVersion: v1, kind: Service, metadata: {name: unread, namespace: shop}}
http: [{request: DELETE *, status: 204}]
attempts: [{calls: [DELETE */open, DELETE */closed, DELETE */urllib3], outcome: done}]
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
