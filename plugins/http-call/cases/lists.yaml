name: follows pages, escapes ids, and is done only when a fresh listing has no match
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop, labels: {dns: managed}}, spec: {type: LoadBalancer}}
spec:
  config:
    forEach: {url: "https://dns.example.com/v1/records", items: body.records, where: item.name == object.metadata.name, next: body.?next}
    method: DELETE
    url: https://dns.example.com/v1/records/{{ item.id }}
http:
  - {request: GET https://dns.example.com/v1/records, body: {records: [{id: 1, name: web}, {id: 2, name: other}], next: "?after=2"}}
  - {request: GET https://dns.example.com/v1/records, body: {records: [{id: 2, name: other}]}}
  - {request: GET *after=2, body: {records: [{id: "a/b?{{ object.kind }}", name: web}], next: ""}}
  - {request: DELETE *, status: 204}
attempts:
  - calls:
      - GET https://dns.example.com/v1/records
      - GET https://dns.example.com/v1/records?after=2
      - DELETE https://dns.example.com/v1/records/1
      - DELETE https://dns.example.com/v1/records/a%2Fb%3F%7B%7B%20object.kind%20%7D%7D
      - GET https://dns.example.com/v1/records
    outcome: done
---
name: holds while an item is still listed, and one that is refused does not keep the others
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop, labels: {dns: managed}}, spec: {type: LoadBalancer}}
spec:
  config:
    forEach: {url: "https://dns.example.com/v1/records", items: body, where: item.name == object.metadata.name}
    method: DELETE
    url: https://dns.example.com/v1/records/{{ item.id }}
    waitOn: {status: 409}
http:
  - {request: GET *, body: [{id: 1, name: web}, {id: 2, name: web}]}
  - {request: DELETE */1, status: 403}
  - {request: DELETE */1, status: 409}
  - {request: DELETE */1, status: 204}
  - {request: DELETE */1, status: 404}
  - {request: DELETE */2, status: 204}
attempts:
  - {calls: [GET *, DELETE */1, DELETE */2], outcome: stalled, reason: answered 403}
  - {outcome: wait, reason: answered 409}
  - {outcome: wait, reason: "answered 204, and the item is still listed"}
  - {outcome: retry, reason: so the path may be wrong}
---
name: takes no broken listing for an empty one
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop, labels: {dns: managed}}, spec: {type: LoadBalancer}}
spec:
  config:
    forEach: {url: "https://dns.example.com/v1/records", items: body, where: item.name == object.metadata.name}
    method: DELETE
    url: https://dns.example.com/v1/records/{{ item.id }}
http:
  - {request: GET https://dns.example.com/v1/records, status: 404}
  - {request: GET https://dns.example.com/v1/records, body: "<html>sign in</html>"}
  - {request: GET https://dns.example.com/v1/records, body: [{id: 1}]}
  - {request: GET https://dns.example.com/v1/records, body: [], headers: {link: '<https://elsewhere.example.com/>; rel="next"'}}
  - {request: GET https://dns.example.com/v1/records, body: [], headers: {link: '<?page=down>; rel="next"'}}
  - {request: GET https://dns.example.com/v1/records, body: [], headers: {link: '<?page=loop>; rel="next"'}}
  - {request: GET https://dns.example.com/v1/records, body: [{name: x}], headers: {link: '<?page=2>; rel="next"'}}
  - {request: GET https://dns.example.com/v1/records, body: [{name: x}], headers: {x-total-count: "2"}}
  - {request: GET https://dns.example.com/v1/records, body: [{name: x}], headers: {x-total-count: "2"}}
  - {request: GET *down, status: 503}
  - {request: GET *loop, body: [], headers: {link: '<https://dns.example.com/v1/records>; rel="next"'}}
  - {request: GET *page=2, body: [{name: x}], headers: {link: '<?page=3>; rel="next"'}}
  - {request: GET *page=2, body: [], headers: {x-total-count: "2"}}
  - {request: GET *page=2, body: [{name: x}], headers: {x-total-count: "2"}}
attempts:
  - {outcome: stalled, reason: answered 404}
  - {outcome: stalled, reason: "`items` is not a list"}
  - {outcome: stalled, reason: there is no `name`}
  - {outcome: stalled, reason: does not allow GET https://elsewhere.example.com/}
  - {outcome: retry, reason: answered 503}
  - {outcome: stalled, reason: form a loop at page 3}
  - {outcome: stalled, reason: form a loop at page 2}
  - {outcome: stalled, reason: X-Total-Count says 2}
  - {outcome: stalled, reason: form a loop at page 2}
---
name: stalls on an id that would name the whole list
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop, labels: {dns: managed}}, spec: {type: LoadBalancer}}
spec:
  config:
    forEach: {url: "https://dns.example.com/v1/records", items: body, where: item.name == object.metadata.name}
    method: DELETE
    url: https://dns.example.com/v1/records/{{ item.id }}
http: [{request: GET *, body: [{id: "", name: web}]}]
attempts: [{calls: [GET *], outcome: stalled, reason: may not stand in a URL}]
---
name: keeps a capture between attempts, and starts over after a restart
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop, labels: {dns: managed}}, spec: {type: LoadBalancer}}
spec:
  config:
    - method: GET
      url: https://dns.example.com/v1/records/by-name/{{ object.metadata.name }}
      doneOn: [{status: 200}, {status: 404, bodyContains: no such record}]
      capture: {id: body.?id, version: headers.etag}
    - method: DELETE
      url: https://dns.example.com/v1/records/{{ captured.id }}
      headers: {If-Match: "{{ captured.version }}", X-Id: "{{ captured.id }}"}
      waitOn: {status: 409}
http:
  - {request: GET *, headers: {etag: v0}, body: {}}
  - {request: GET *, headers: {etag: v1}, body: {id: 7}}
  - {request: GET *, headers: {etag: v2}, body: {id: 8}}
  - {request: DELETE */7, status: 409}
  - {request: DELETE */8, status: 204}
attempts:
  - {outcome: stalled, reason: capture id has no value}
  - {calls: [GET *, {call: DELETE */7, headers: {if-match: v1, x-id: "7"}}], outcome: wait}
  - {calls: [DELETE */7], outcome: wait}
  - {given: {restart: true}, calls: [GET *, DELETE */8], outcome: done}
again:
  http: [{request: GET *, status: 404, body: no such record}]
  attempts: [{calls: [GET *], outcome: done, reason: what captured.id stands for is gone}]
---
name: leaves out a list whose condition names a capture that is gone
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop, labels: {dns: managed}}, spec: {type: LoadBalancer}}
spec:
  config:
    - {method: GET, url: "https://dns.example.com/v1/records/folder", doneOn: {status: [200, 404]}, capture: {id: body.id}}
    - forEach: {url: "https://dns.example.com/v1/records", items: body, where: item.parent == captured.id}
      method: DELETE
      url: https://dns.example.com/v1/records/{{ item.id }}
http:
  - {request: GET */folder, status: 404}
attempts: [{calls: [GET */folder], outcome: done, reason: left out}]
---
name: takes neither a masked name nor a short list for no match
object: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop, labels: {dns: managed}}, spec: {type: LoadBalancer}}
spec:
  config:
    forEach: {url: "https://dns.example.com/v1/records", items: body.all, where: item.name == object.metadata.name, next: body.?nxet}
    method: DELETE
    url: https://dns.example.com/v1/records/{{ item.id }}
http:
  - {request: GET *, body: {all: [{id: 1, name: "[redacted]-1"}]}}
  - {request: GET *, body: {all: [{id: 1, name: other}], next: "?page=2"}, headers: {x-total-count: "2"}}
  - {request: GET *, body: {all: [{id: 1, name: other, token: "[redacted]"}]}}
attempts:
  - {outcome: stalled, reason: has masked a credential}
  - {outcome: stalled, reason: X-Total-Count says 2}
  - {outcome: done}
