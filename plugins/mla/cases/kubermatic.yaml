name: datasources go from the Project's organization, and a retired Cluster loses its gateway
rule: mla-datasources
cause: retired
kinds:
  - {apiVersion: kubermatic.k8c.io/v1, kind: Cluster, namespaced: false}
  - {apiVersion: kubermatic.k8c.io/v1, kind: Project, namespaced: false}
object:
  apiVersion: kubermatic.k8c.io/v1
  kind: Cluster
  metadata: {name: c1, labels: {project-id: p1}}
  spec: {mla: {monitoringEnabled: true}}
  status: {namespaceName: cluster-c1, extendedHealth: {mlaGateway: HealthStatusUp}}
cluster:
  - {apiVersion: kubermatic.k8c.io/v1, kind: Project, metadata: {name: p1}, spec: {name: shop}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: mla-gateway, namespace: cluster-c1}}
http:
  - {request: GET */api/orgs/name/shop-p1, body: {id: 7, name: shop-p1}}
  - {request: DELETE */api/datasources/uid/*, body: {message: Data source deleted}}
attempts:
  - calls:
      - get Project.kubermatic.k8c.io p1
      - GET */api/orgs/name/shop-p1
      - {call: DELETE */api/datasources/uid/alertmanager-c1, headers: {X-Grafana-Org-Id: "7"}}
      - DELETE */api/datasources/uid/loki-c1
      - DELETE */api/datasources/uid/prometheus-c1
      - get Deployment.apps mla-gateway -n cluster-c1
      - delete Deployment.apps mla-gateway -n cluster-c1
      - get Deployment.apps mla-gateway -n cluster-c1
      - get ConfigMap mla-gateway -n cluster-c1
      - get Service mla-gateway -n cluster-c1
      - get Service mla-gateway-ext -n cluster-c1
      - get Secret mla-gateway-ca -n cluster-c1
      - get Secret mla-gateway-certificates -n cluster-c1
      - patch Cluster.kubermatic.k8c.io c1 --subresource status
    outcome: done
again:
  http:
    - {request: DELETE *, status: 404, body: {message: Data source not found}}
---
name: a dashboard goes from every organization
kinds: [{apiVersion: kubermatic.k8c.io/v1, kind: Project, namespaced: false}]
object:
  apiVersion: v1
  kind: ConfigMap
  metadata: {name: grafana-dashboards-nodes, namespace: mla}
  data: {nodes.json: '{"uid": "nodes"}'}
cluster:
  - {apiVersion: kubermatic.k8c.io/v1, kind: Project, metadata: {name: p1}, spec: {name: shop}}
  - {apiVersion: kubermatic.k8c.io/v1, kind: Project, metadata: {name: p2}, spec: {name: bank}}
http:
  - {request: GET */api/orgs/name/shop-p1, body: {id: 7}}
  - {request: GET */api/orgs/name/bank-p2, body: {id: 8}}
  - {request: DELETE */api/dashboards/uid/nodes, body: {message: Dashboard deleted}}
attempts:
  - calls:
      - list Project.kubermatic.k8c.io
      - GET */shop-p1
      - {call: DELETE */api/dashboards/uid/nodes, headers: {X-Grafana-Org-Id: "7"}}
      - GET */bank-p2
      - {call: DELETE */api/dashboards/uid/nodes, headers: {X-Grafana-Org-Id: "8"}}
    outcome: done
again:
  http:
    - {request: DELETE *, status: 404, body: {message: Dashboard not found}}
---
name: the Alertmanager configuration goes for this tenant
rule: mla-alertmanager
kinds: [{apiVersion: kubermatic.k8c.io/v1, kind: Cluster, namespaced: false}]
object:
  apiVersion: kubermatic.k8c.io/v1
  kind: Cluster
  metadata: {name: c1}
  spec: {mla: {loggingEnabled: true}}
  status: {namespaceName: cluster-c1}
http: &cortex
  - {request: DELETE */api/v1/alerts, status: 200}
attempts:
  - calls: [{call: DELETE */api/v1/alerts, headers: {X-Scope-OrgID: c1}}]
    outcome: done
# Cortex answers 200 whether or not there was one.
again: {http: *cortex}
---
name: a retired Cluster loses its Alertmanager, and the Secret that it names
rule: mla-alertmanager
cause: retired
kinds: [{apiVersion: kubermatic.k8c.io/v1, kind: Cluster, namespaced: false}]
object:
  apiVersion: kubermatic.k8c.io/v1
  kind: Cluster
  metadata: {name: c1}
  spec: {mla: {loggingEnabled: true}}
  status: {namespaceName: cluster-c1, extendedHealth: {alertmanagerConfig: HealthStatusUp}}
cluster:
  - apiVersion: kubermatic.k8c.io/v1
    kind: Alertmanager
    metadata: {name: alertmanager, namespace: cluster-c1}
    spec: {configSecret: {name: alerts}}
  - {apiVersion: v1, kind: Secret, metadata: {name: alerts, namespace: cluster-c1}}
http: &cortex
  - {request: DELETE */api/v1/alerts, status: 200}
attempts:
  - calls:
      - DELETE */api/v1/alerts
      - get Alertmanager.*
      - get Secret alerts -n cluster-c1
      - delete Secret alerts -n cluster-c1
      - get Secret alerts -n cluster-c1
      - get Alertmanager.*
      - delete Alertmanager.kubermatic.k8c.io alertmanager -n cluster-c1
      - get Alertmanager.*
      - patch Cluster.kubermatic.k8c.io c1 --subresource status
    outcome: done
again: {http: *cortex}
---
name: an organization is gone only when a read says so
kinds: [{apiVersion: kubermatic.k8c.io/v1, kind: Project, namespaced: false}]
object:
  apiVersion: kubermatic.k8c.io/v1
  kind: Project
  metadata: {name: p1, annotations: {mla.k8c.io/organization: "7"}}
  spec: {name: shop}
http:
  - {request: GET */api/orgs/*, body: {id: 7, name: shop-p1}}
  - {request: DELETE */api/orgs/7, body: {message: Organization deleted}}
attempts:
  - {outcome: retry, reason: Grafana still has organization 7}
  - given:
      http:
        - {request: GET */api/orgs/*, body: {id: 7, name: shop-p1}}
        - {request: GET */api/orgs/*, status: 404, body: {message: Organization not found}}
    calls: [GET */api/orgs/7, DELETE */api/orgs/7, GET */api/orgs/7, patch Project.kubermatic.k8c.io p1]
    outcome: done
---
name: a user is found by e-mail address and deleted
kinds: [{apiVersion: kubermatic.k8c.io/v1, kind: User, namespaced: false}]
object: {apiVersion: kubermatic.k8c.io/v1, kind: User, metadata: {name: u1}, spec: {email: dev@example.com}}
http:
  - {request: GET */api/users/lookup?*, body: {id: 3, email: dev@example.com}}
  - {request: GET */api/users/lookup?*, status: 404, body: {message: user not found}}
  - {request: DELETE */api/admin/users/3, body: {message: User deleted}}
attempts:
  - calls: [GET *?loginOrEmail=dev%40example.com, DELETE */api/admin/users/3, GET */lookup?*]
    outcome: done
---
name: a rule group goes from its ruler
object:
  apiVersion: kubermatic.k8c.io/v1
  kind: RuleGroup
  metadata: {name: errors, namespace: cluster-c1}
  spec: {cluster: {name: c1}, ruleGroupType: Logs}
http:
  - {request: DELETE *, status: 202}
attempts:
  - calls: [{call: "DELETE *:3100/loki/api/v1/rules/default/errors", headers: {X-Scope-OrgID: c1}}]
    outcome: done
again:
  http:
    - {request: DELETE *, status: 404, body: group does not exist}
---
name: a template's copies go from the Clusters that have MLA
kinds: [{apiVersion: kubermatic.k8c.io/v1, kind: Cluster, namespaced: false}]
object: {apiVersion: kubermatic.k8c.io/v1, kind: RuleGroup, metadata: {name: errors, namespace: mla}}
cluster:
  - apiVersion: kubermatic.k8c.io/v1
    kind: Cluster
    metadata: {name: c1}
    spec: {mla: {loggingEnabled: true}}
    status: {namespaceName: cluster-c1}
  - apiVersion: kubermatic.k8c.io/v1
    kind: RuleGroup
    metadata: {name: errors, namespace: cluster-c1, finalizers: [kubermatic.k8c.io/rule-group]}
attempts:
  - {outcome: wait, reason: waiting for RuleGroup cluster-c1/errors}
  - {given: {remove: [RuleGroup/cluster-c1/errors]}, outcome: done}
---
name: one tenant's limits go, and the others stay
object:
  apiVersion: kubermatic.k8c.io/v1
  kind: MLAAdminSetting
  metadata: {name: limits, namespace: cluster-c1}
  spec: {clusterName: c1}
cluster:
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: cortex-runtime-config, namespace: mla}
    data:
      runtime_config.yaml: "overrides:\n  c1:\n    ingestion_rate: 1\n  c2:\n    ingestion_rate: 2\n"
attempts:
  - calls:
      - get ConfigMap cortex-runtime-config -n mla
      - call: patch ConfigMap cortex-runtime-config -n mla
        body: {data: {runtime_config.yaml: "overrides:\n  c2:\n    ingestion_rate: 2\n"}}
    outcome: done
