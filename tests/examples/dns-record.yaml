apiVersion: epilogue.dev/v1
kind: Rule
metadata: {name: dns-record}
spec:
  match: [{apiVersion: v1, kind: Service, labelSelector: dns=managed}]
  plugin: http-call
  config:
    method: DELETE
    url: BACKEND/records/{{ object.metadata.name }}
    confirmNotFound: {}
  allow:
    http: [{url: 'BACKEND/records/', methods: [DELETE, GET]}]
