apiVersion: epilogue.dev/v1
kind: Rule
metadata:
  name: dns-record
spec:
  match:
    - {apiVersion: v1, kind: Service, labelSelector: dns=managed}
  plugin: http-call
  config:
    method: DELETE
    url: https://dns.example.com/v1/records/{{ object.metadata.namespace }}/{{ object.metadata.name }}
    confirmNotFound: {url: "https://dns.example.com/v1/records"}
  allow:
    http:
      - url: https://dns.example.com/v1/records/
        methods: [DELETE, GET]
        headers:
          Authorization: {prefix: "Bearer ", secretKeyRef: {name: dns, key: token}}
