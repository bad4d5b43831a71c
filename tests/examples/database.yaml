apiVersion: epilogue.dev/v1
kind: Rule
metadata: {name: database}
spec:
  match: [{apiVersion: v1, kind: Namespace, labelSelector: example.com/preview}]
  after: [{finalizer: kubernetes}]
  plugin: sql
  config:
    connection: main
    steps:
      - execute: DROP DATABASE IF EXISTS {db} WITH (FORCE)
        identifiers: {db: "{{ object.metadata.name }}_preview"}
  allow:
    sql:
      - name: main
        driver: postgres
        address: postgres.example.com:5432
        database: postgres
        username: cleaner
        password: {secretKeyRef: {name: postgres, key: password}}
