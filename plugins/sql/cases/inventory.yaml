name: lists the one column of a query
spec:
  resource:
    id: "{{ object.metadata.name }}"
    inventory: {connection: main, query: SELECT name FROM tenants}
  allow: {sql: [{name: main, driver: postgres, address: db, database: app, username: u, readOnly: true}]}
sql: [{statement: SELECT *, columns: [name], rows: [[a], [7]]}]
inventory: {ids: [a, "7"]}
---
name: refuses a second column
spec:
  resource:
    id: "{{ object.metadata.name }}"
    inventory: {connection: main, query: SELECT name FROM tenants}
  allow: {sql: [{name: main, driver: postgres, address: db, database: app, username: u, readOnly: true}]}
sql: [{statement: SELECT *, columns: [id, name], rows: [[1, a]]}]
inventory: {error: must return one column}
