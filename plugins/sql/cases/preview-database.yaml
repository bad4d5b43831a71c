name: drops the database, and then its role
object: {apiVersion: v1, kind: Namespace, metadata: {name: pr-7, labels: {example.com/preview: "yes"}}}
sql: [{statement: DROP *}]
attempts:
  - calls:
      - 'sql main: DROP DATABASE IF EXISTS "preview_pr_7" WITH (FORCE)'
      - 'sql main: DROP ROLE IF EXISTS "preview_pr_7"'
    outcome: done
---
name: retries what may pass, and stalls on the rest
object: {apiVersion: v1, kind: Namespace, metadata: {name: pr-7, labels: {example.com/preview: "yes"}}}
sql:
  - {statement: DROP DATABASE *, error: connection refused}
  - {statement: DROP DATABASE *, sqlstate: "55006", error: the database is being accessed by other users}
  - {statement: DROP DATABASE *, sqlstate: "42501", error: must be owner of database}
attempts:
  - {outcome: retry, reason: connection refused}
  - {outcome: retry, reason: being accessed}
  - {outcome: stalled, reason: "step 1 of 2: must be owner of database (SQLSTATE 42501)"}
---
name: sends nothing for a name that the server would cut short
object:
  apiVersion: v1
  kind: Namespace
  metadata: {name: a-branch-whose-name-goes-on-and-on-and-on-and-on-and-on-1234, labels: {example.com/preview: "yes"}}
attempts:
  - calls: ["sql main: DROP DATABASE * (invalid)"]
    outcome: stalled
    reason: PostgreSQL would cut it to 63
---
name: waits until a query is empty, and begins each attempt at the first step
object: {apiVersion: v1, kind: Namespace, metadata: {name: pr-7, labels: {example.com/preview: "yes"}}}
spec:
  config:
    connection: main
    steps:
      - {execute: UPDATE tenants SET closed = $1 WHERE name = $2 AND plan = $3, parameters: [true, "{{ object.metadata.name }}", 7]}
      - {waitUntilEmpty: SELECT 1 FROM exports WHERE tenant = $1, parameters: ["{{ object.metadata.name }}"]}
sql:
  - {statement: UPDATE *, count: 1}
  - {statement: SELECT *, rows: [[1], [1]]}
attempts:
  - {outcome: wait, reason: it has 2 rows}
  - given: {sql: [{statement: SELECT *}]}
    calls:
      - {call: "sql main: UPDATE *", body: ["true", pr-7, "7"]}
      - "sql main: SELECT *"
    outcome: done
