# What tests/e2e/install/examples.rs gives each example to clean up. $HOST is the host's namespace,
# and $UID is the first target's.
example: http-call/dns-record.yaml
objects:
  - {apiVersion: v1, kind: Secret, metadata: {name: dns, namespace: $HOST}, stringData: {token: hunter22}}
  - apiVersion: v1
    kind: Service
    metadata: {name: web, namespace: shop, labels: {dns: managed}}
    spec: {type: LoadBalancer, ports: [{port: 80}]}
targets: [/api/v1/namespaces/shop/services/web]
requests: [DELETE /v1/records/shop/web]
---
example: delete-related/preview.yaml
objects:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: pr-7, namespace: previews, labels: {example.com/preview: a}}}
related:
  - apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata: &part {name: web, namespace: workers, labels: {example.com/preview-uid: $UID}}
    spec: {rules: [{host: example.com}]}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: *part
    spec:
      selector: {matchLabels: {a: b}}
      template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: none}]}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: preview-pr-7, namespace: workers}}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: web, labels: {example.com/preview-uid: $UID}}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: none}
targets: [/api/v1/namespaces/previews/configmaps/pr-7]
gone:
  - /apis/networking.k8s.io/v1/namespaces/workers/ingresses/web
  - /apis/apps/v1/namespaces/workers/deployments/web
  - /api/v1/namespaces/workers/serviceaccounts/preview-pr-7
  - /apis/rbac.authorization.k8s.io/v1/clusterrolebindings/web
---
example: run-job/purge-backups.yaml
objects:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data, namespace: shop, labels: {example.com/backups: s3}}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
targets: [/api/v1/namespaces/shop/persistentvolumeclaims/data]
statusAfter:
  /apis/batch/v1/namespaces/cleanup/jobs/purge-backups-$UID:
    startTime: "2026-01-01T00:00:00Z"
    completionTime: "2026-01-01T00:00:00Z"
    conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]
---
example: pvc-in-use/doris.yaml
objects:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: doris
      namespace: shop
      annotations: {selectdb.doris.com/pvc-manager: operator, apache.doris.org/pvc-manager: operator}
      finalizers: [selectdb.doris.com/pvc-finalizer, apache.doris.org/pvc-finalizer]
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
targets: [/api/v1/namespaces/shop/persistentvolumeclaims/doris]
---
example: orchestrator/mysql-cluster.yaml
crds: [mysql.presslabs.org v1alpha1 MysqlCluster mysqlclusters Namespaced]
objects:
  - {apiVersion: mysql.presslabs.org/v1alpha1, kind: MysqlCluster, metadata: {name: db, namespace: shop}}
targets: [/apis/mysql.presslabs.org/v1alpha1/namespaces/shop/mysqlclusters/db]
requests: [GET /api/forget/db-mysql-0.mysql.shop/3306]
---
example: flink-job/flink-job-unverified.yaml
crds: [flink.logicamp.tech v1alpha1 FlinkJob flinkjobs Namespaced]
objects:
  - apiVersion: flink.logicamp.tech/v1alpha1
    kind: FlinkJob
    metadata: {name: count, namespace: shop}
    status: {jobId: a123456789abcdef0123456789abcdef}
targets: [/apis/flink.logicamp.tech/v1alpha1/namespaces/shop/flinkjobs/count]
requests: [PATCH /jobs/a123456789abcdef0123456789abcdef]
---
example: flink-job/flink-session-job.yaml
crds: [flink.apache.org v1beta1 FlinkSessionJob flinksessionjobs Namespaced]
objects:
  - apiVersion: flink.apache.org/v1beta1
    kind: FlinkSessionJob
    metadata: {name: count, namespace: shop}
    status: {jobStatus: {jobId: a123456789abcdef0123456789abcdef}}
targets: [/apis/flink.apache.org/v1beta1/namespaces/shop/flinksessionjobs/count]
requests: [POST /jobs/a123456789abcdef0123456789abcdef/stop]
---
example: aeto-tenant/aeto-tenant.yaml
crds:
  - core.aeto.net v1alpha1 Tenant tenants Namespaced
  - core.aeto.net v1alpha1 ResourceSet resourcesets Namespaced
  - event.aeto.net v1alpha1 EventStreamChunk eventstreamchunks Namespaced
objects:
  - {apiVersion: core.aeto.net/v1alpha1, kind: Tenant, metadata: {name: acme, namespace: shop}}
  - apiVersion: core.aeto.net/v1alpha1
    kind: ResourceSet
    metadata: {name: rs-acme-000001, namespace: aeto, labels: {aeto.net/tenant: acme}}
  - apiVersion: event.aeto.net/v1alpha1
    kind: EventStreamChunk
    metadata: {name: shop-acme-stream-chunk-000001, namespace: aeto}
    spec:
      id: shop-acme
      version: 1
      events:
        - raw: '{"type": "TenantCreated", "event": {"seq": 1, "namespace": "shop", "name": "acme"}}'
        - raw: '{"type": "ResourceSetCreated", "event": {"seq": 2, "namespace": "aeto", "name": "rs-acme-000001"}}'
targets: [/apis/core.aeto.net/v1alpha1/namespaces/shop/tenants/acme]
gone:
  - /apis/core.aeto.net/v1alpha1/namespaces/aeto/resourcesets/rs-acme-000001
  - /apis/event.aeto.net/v1alpha1/namespaces/aeto/eventstreamchunks/shop-acme-stream-chunk-000001
---
# Retiring uses every grant, and a deletion only some.
example: mla/kubermatic.yaml
retire: true
crds:
  - kubermatic.k8c.io v1 Cluster clusters Cluster
  - kubermatic.k8c.io v1 Project projects Cluster
  - kubermatic.k8c.io v1 User users Cluster
  - kubermatic.k8c.io v1 RuleGroup rulegroups Namespaced
  - kubermatic.k8c.io v1 MLAAdminSetting mlaadminsettings Namespaced
  - kubermatic.k8c.io v1 Alertmanager alertmanagers Namespaced
objects:
  - apiVersion: v1
    kind: Secret
    metadata: {name: grafana, namespace: mla}
    stringData: {admin-user: admin, admin-password: hunter22}
  - apiVersion: &kubermatic kubermatic.k8c.io/v1
    kind: Project
    metadata: {name: p1, annotations: {mla.k8c.io/organization: "7"}}
    spec: {name: shop}
  - apiVersion: *kubermatic
    kind: Cluster
    metadata: {name: c1, labels: {project-id: p1}}
    spec: {mla: {monitoringEnabled: true}}
  - {apiVersion: *kubermatic, kind: User, metadata: {name: ada}, spec: {email: ada@example.org}}
  - apiVersion: *kubermatic
    kind: RuleGroup
    metadata: {name: latency, namespace: mla}
    spec: {ruleGroupType: Metrics, cluster: {name: ""}}
  - apiVersion: *kubermatic
    kind: RuleGroup
    metadata: {name: latency, namespace: cluster-c1}
    spec: {ruleGroupType: Metrics, cluster: {name: c1}}
  - {apiVersion: *kubermatic, kind: MLAAdminSetting, metadata: {name: limits, namespace: cluster-c1}, spec: {clusterName: c1}}
  - apiVersion: *kubermatic
    kind: Alertmanager
    metadata: {name: alertmanager, namespace: cluster-c1}
    spec: {configSecret: {name: receivers}}
  - {apiVersion: v1, kind: Secret, metadata: {name: receivers, namespace: cluster-c1}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: mla-gateway, namespace: cluster-c1}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: grafana-dashboards, namespace: mla}, data: {a.json: '{"uid": "nodes"}'}}
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: cortex-runtime-config, namespace: mla}
    data: {runtime_config.yaml: "overrides:\n  c1: {}\n"}
statusBefore:
  /apis/kubermatic.k8c.io/v1/clusters/c1:
    namespaceName: cluster-c1
    extendedHealth: {mlaGateway: HealthStatusUp, alertmanagerConfig: HealthStatusUp}
targets:
  - /apis/kubermatic.k8c.io/v1/clusters/c1
  - /apis/kubermatic.k8c.io/v1/projects/p1
  - /apis/kubermatic.k8c.io/v1/users/ada
  - /apis/kubermatic.k8c.io/v1/namespaces/mla/rulegroups/latency
  - /apis/kubermatic.k8c.io/v1/namespaces/cluster-c1/mlaadminsettings/limits
  - /api/v1/namespaces/mla/configmaps/grafana-dashboards
gone:
  - /apis/kubermatic.k8c.io/v1/namespaces/cluster-c1/rulegroups/latency
  - /api/v1/namespaces/cluster-c1/secrets/receivers
  - /api/v1/namespaces/cluster-c1/configmaps/mla-gateway
requests: [DELETE /api/orgs/7, DELETE /api/admin/users/2, DELETE /api/dashboards/uid/nodes, DELETE /api/v1/alerts]
---
# These need real servers, so tests/e2e/backends/recipes.rs runs them.
example: s3-bucket/preview-bucket.yaml
isRecipe: true
---
example: sql/preview-database.yaml
isRecipe: true
