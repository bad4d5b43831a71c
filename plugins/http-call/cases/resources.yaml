name: waits for another owner to be protected, and then leaves the record to it
object: {apiVersion: v1, kind: Service, metadata: {name: blue, namespace: shop, labels: {dns: managed}}, spec: {type: LoadBalancer, externalName: www}}
spec: {resource: {id: "{{ object.spec.externalName }}"}}
cluster:
  - {apiVersion: v1, kind: Service, metadata: {name: green, namespace: shop, labels: {dns: managed}}, spec: {type: LoadBalancer, externalName: www}}
attempts:
  - {calls: [], outcome: wait, reason: Service shop/green has the same resource.id}
  - given: {patch: {Service/green: {metadata: {finalizers: [epilogue.dev/dns-record]}}}}
    calls: []
    outcome: shared
---
name: cleans up by the id when the other owner is deleting too
object: {apiVersion: v1, kind: Service, metadata: {name: blue, namespace: shop, labels: {dns: managed}}, spec: {type: LoadBalancer, externalName: www}}
spec:
  resource: {id: "{{ object.spec.externalName }}"}
  config: {method: DELETE, url: "https://dns.example.com/v1/records/{{ resource.id }}"}
  allow: {http: [{url: "https://dns.example.com/v1/records/{{ resource.id }}", methods: [DELETE]}]}
cluster:
  - {apiVersion: v1, kind: Service, metadata: {name: green, namespace: shop, labels: {dns: managed}, finalizers: [epilogue.dev/dns-record], deletionTimestamp: "2026-01-05T09:00:00Z"}, spec: {type: LoadBalancer, externalName: www}}
http: [{request: DELETE *, status: 204}]
attempts: [{calls: [DELETE https://dns.example.com/v1/records/www], outcome: done}]
---
name: holds while skipWhen fails, and lets go once it is true
object: {apiVersion: v1, kind: Service, metadata: {name: blue, namespace: shop, labels: {dns: managed}}, spec: {type: LoadBalancer, externalName: www}}
spec: {skipWhen: object.metadata.labels.keep == "yes"}
attempts:
  - {calls: [], outcome: stalled, reason: there is no `keep`}
  - {given: {patch: {Service/blue: {metadata: {labels: {keep: "yes"}}}}}, calls: [], outcome: skipped}
---
name: lists an inventory over its pages
spec:
  resource:
    id: "{{ object.metadata.name }}"
    inventory: {url: "https://dns.example.com/v1/records", items: body, id: item.name, where: item.owner == "us"}
  allow: {http: [{url: "https://dns.example.com/", methods: [GET], readOnly: true}]}
http:
  - {request: GET */records, body: [{name: a, owner: us}, {name: b, owner: them}], headers: {x-total-count: "3"}}
  - {request: GET *page=2, body: [{name: 7, owner: us}], headers: {x-total-count: "3"}}
inventory: {calls: [GET */records, GET *page=2], ids: [a, "7"]}
---
name: an inventory whose pages repeat fails
spec:
  resource:
    id: "{{ object.metadata.name }}"
    inventory: {url: "https://dns.example.com/v1/records", items: body, id: item}
  allow: {http: [{url: "https://dns.example.com/", methods: [GET], readOnly: true}]}
http: [{request: GET *, body: [a], headers: {x-total-count: "9"}}]
inventory: {error: the pages form a loop}
