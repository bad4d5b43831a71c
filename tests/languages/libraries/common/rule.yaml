# Each language has one plugin that holds several small examples. A Service's name picks the example that runs.
apiVersion: epilogue.dev/v1
kind: Rule
metadata:
  name: libraries
spec:
  match: [{apiVersion: v1, kind: Service}]
  plugin: libraries
  config: {url: "https://api.example.com"}
  limits: {memory: 256Mi}
  allow:
    http: [{url: "https://api.example.com/", methods: [GET, POST, PUT, PATCH, DELETE]}]
    tcp: [{address: "cache:6379"}]
    kubernetes: [{apiGroups: [""], resources: [configmaps], verbs: [list, create, delete]}]
