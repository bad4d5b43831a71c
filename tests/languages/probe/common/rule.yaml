# The probe is one plugin, written in each language, that uses every part of the helper layer.
apiVersion: epilogue.dev/v1
kind: Rule
metadata:
  name: probe
spec:
  match: [{apiVersion: v1, kind: Service}]
  plugin: probe
  config: {action: introduce}
  allow:
    http: [{url: "https://api.example.com/", methods: [POST]}]
    sql: [{name: main, driver: postgres, address: db, database: app, username: probe}]
    tcp: [{address: "cache:6379"}]
    kubernetes:
      - {apiGroups: [""], resources: [configmaps], verbs: [list, delete]}
      - {apiGroups: [batch], resources: [jobs, jobs/status], verbs: [get, create, patch, delete]}
