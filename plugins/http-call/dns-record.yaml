# Removes a LoadBalancer Service's DNS record, and waits until the record is gone.
apiVersion: epilogue.dev/v1
kind: Rule
metadata:
  name: dns-record
spec:
  match:
    - apiVersion: v1
      kind: Service
      labelSelector: dns=managed
      when: object.spec.type == "LoadBalancer"
  plugin: http-call
  config:
    method: DELETE
    url: https://dns.example.com/v1/records/{{ object.metadata.namespace }}/{{ object.metadata.name }}
    confirmNotFound: {url: "https://dns.example.com/v1/records"}
    poll: {method: GET}
  allow:
    http:
      - url: https://dns.example.com/v1/records/
        methods: [DELETE, GET]
        headers:
          Authorization: {prefix: "Bearer ", secretKeyRef: {name: dns, key: token}}
