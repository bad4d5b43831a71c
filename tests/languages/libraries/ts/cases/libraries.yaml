name: follows pages and deletes with Octokit
object: {apiVersion: v1, kind: Service, metadata: {name: octokit, namespace: shop}}
http:
  - request: GET */repos/acme/shop/hooks
    headers: {content-type: application/json, link: '<https://api.example.com/hooks?page=2>; rel="next"'}
    body: [{id: 1}]
  - {request: "GET */hooks?page=2", headers: {content-type: application/json}, body: [{id: 2}]}
  - {request: DELETE *, status: 204}
attempts:
  - calls: [GET *, "GET *?page=2", DELETE */repos/acme/shop/hooks/1, DELETE */repos/acme/shop/hooks/2]
    outcome: done
    reason: deleted 2 hooks
---
name: follows the redirects of a renamed repository with Octokit
object: {apiVersion: v1, kind: Service, metadata: {name: octokit, namespace: shop}}
http:
  - {request: GET */repos/acme/shop/hooks, status: 301, headers: {location: /repositories/7/hooks}}
  - {request: GET */7/hooks, headers: {content-type: application/json}, body: [{id: 1}]}
  - {request: DELETE */shop/hooks/1, status: 307, headers: {location: /repositories/7/hooks/1}}
  - {request: DELETE */7/hooks/1, status: 204}
attempts: [{calls: [GET *, GET */7/hooks, DELETE *, DELETE */7/hooks/1], outcome: done, reason: deleted 1 hooks}]
---
name: does not let Octokit take a redirected DELETE for success
object: {apiVersion: v1, kind: Service, metadata: {name: octokit, namespace: shop}}
http:
  - {request: GET */repos/acme/shop/hooks, status: 301, headers: {location: /repositories/7/hooks}}
  - {request: GET */7/hooks, headers: {content-type: application/json}, body: [{id: 1}]}
  - {request: DELETE *, status: 302, headers: {location: /login}}
attempts: [{calls: [GET *, GET *, DELETE *], outcome: retry, reason: a DELETE was redirected}]
---
name: shows a redirect to a fetch that does not follow it
object: {apiVersion: v1, kind: Service, metadata: {name: unfollowed, namespace: shop}}
http: [{request: POST *, status: 303, headers: {location: /login}}]
attempts: [{calls: [POST *], outcome: done, reason: 303 /login}]
---
name: posts with axios
object: {apiVersion: v1, kind: Service, metadata: {name: axios, namespace: shop}}
http: [{request: POST *, status: 201, headers: {x-reply: pong}, body: {left: é}}]
attempts:
  - calls: [{call: "POST https://api.example.com/forget?now=1", headers: {content-type: application/json}, body: {name: snow ☃}}]
    outcome: done
    reason: 201 pong é
---
name: retries when axios fails
object: {apiVersion: v1, kind: Service, metadata: {name: axios, namespace: shop}}
http: [{request: POST *, error: connection refused}, {request: POST *, status: 503}]
attempts: [{outcome: retry, reason: connection refused}, {outcome: retry, reason: "503"}]
---
name: says what would allow a request that axios reports in its own words
object: {apiVersion: v1, kind: Service, metadata: {name: axios, namespace: shop}}
spec: {config: {url: "https://other.example.com"}}
attempts: [{outcome: retry, reason: allow.http}]
---
name: fetches thousands of times
object: {apiVersion: v1, kind: Service, metadata: {name: often, namespace: shop}}
spec: {limits: {memory: 256Mi, timeout: 5m}}
http: [{request: POST *, body: x}]
attempts: [{outcome: done, reason: 4200 letters}]
---
name: reads S3's errors with the AWS SDK
object: {apiVersion: v1, kind: Service, metadata: {name: s3, namespace: shop}}
http: [{request: GET *, status: 404, body: <Error><Code>NoSuchBucket</Code></Error>}]
attempts: [{calls: [GET https://api.example.com/shop*], outcome: done, reason: there is no bucket}]
---
name: explains a file
object: {apiVersion: v1, kind: Service, metadata: {name: file, namespace: shop}}
attempts: [{calls: [], outcome: retry, reason: "Error: fs.readFileSync is not available; a plugin has no files"}]
---
name: explains a socket
object: {apiVersion: v1, kind: Service, metadata: {name: socket, namespace: shop}}
attempts: [{calls: [], outcome: retry, reason: "Error: net.connect is not available; a plugin has no sockets, so use fetch"}]
---
name: explains a thread
object: {apiVersion: v1, kind: Service, metadata: {name: thread, namespace: shop}}
attempts: [{calls: [], outcome: retry, reason: "Error: worker_threads.Worker is not available; a plugin has one thread"}]
---
name: explains a web worker
object: {apiVersion: v1, kind: Service, metadata: {name: worker, namespace: shop}}
attempts: [{calls: [], outcome: retry, reason: "ReferenceError: Worker is not defined; a plugin has one thread"}]
