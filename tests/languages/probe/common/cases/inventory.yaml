name: lists an inventory page by page
spec:
  resource: {id: "{{ object.metadata.name }}", inventory: {url: "https://api.example.com/all"}}
  allow:
    http: [{url: "https://api.example.com/", methods: [GET], readOnly: true}]
    kubernetes: [{apiGroups: [""], resources: [configmaps], verbs: [list]}]
http:
  - {request: GET *after=, body: [é, b]}
  - {request: GET *after=b, body: [c]}
  - {request: GET *after=c, body: []}
inventory: {ids: [b, c, é]}
---
name: an inventory fails with the host's denial
spec:
  resource: {id: "{{ object.metadata.name }}", inventory: {url: "https://api.example.com/all"}}
inventory: {error: "page 1: an inventory may use only"}
