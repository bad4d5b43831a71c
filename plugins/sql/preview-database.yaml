apiVersion: epilogue.dev/v1
kind: Rule
metadata:
  name: preview-database
spec:
  match: [{apiVersion: v1, kind: Namespace, labelSelector: example.com/preview}]
  after: [{finalizer: kubernetes}]   # once its pods are gone
  plugin: sql
  config:
    connection: main
    steps:
      - execute: DROP DATABASE IF EXISTS {name} WITH (FORCE)
        identifiers: &name
          name: preview_{{ object.metadata.name.replace("-", "_") }}
      - execute: DROP ROLE IF EXISTS {name}
        identifiers: *name
  allow:
    sql:
      - name: main
        driver: postgres
        address: postgres.example.com:5432
        database: postgres
        username: cleaner
        password: {secretKeyRef: {name: postgres, key: password}}
