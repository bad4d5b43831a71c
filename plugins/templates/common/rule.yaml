# Removes a Service's DNS record before the Service goes.
apiVersion: epilogue.dev/v1
kind: Rule
metadata:
  name: my-plugin
spec:
  match:
    - apiVersion: v1
      kind: Service
      labelSelector: dns=managed
  plugin: my-plugin
  config:
    url: https://dns.example.com/v1/records
  allow:
    http:
      - url: https://dns.example.com/v1/records/
        methods: [DELETE, GET]
        # The host adds this header from a Secret in its own namespace. The plugin never sees it.
        headers:
          Authorization: {prefix: "Bearer ", secretKeyRef: {name: dns, key: token}}
