# Each rule's spec, by its name. The host's RBAC follows from these.
rules: {}
#  dns-record:
#    match: [{apiVersion: v1, kind: Service, labelSelector: dns=managed}]
#    plugin: http-call
#    config: …
#    allow: …

# Rules as cluster objects, and teams' own rules. docs/teams.md has the details.
clusterRules:
  enabled: false
  # Set it to false in all releases but one. An uninstall keeps the CRDs.
  installCRDs: true
  # Lets whoever has the role edit in a namespace write its NamespaceRules, and the role view read them.
  aggregateRoles: true

# Each RuleClass's spec, by its name. The host's RBAC follows from these too.
classes: {}

# ConfigMaps of rule files and small plugins, for the same directory. The chart does not read them,
# so their RBAC comes from `epilogue manifests rbac`. Each name must begin with "epilogue-".
existingConfigMaps: []

# Plugins that are too large for a ConfigMap: a volume, and each NAME whose NAME.wasm it holds.
pluginVolume:
  source: {}
  #  persistentVolumeClaim: {claimName: plugins, readOnly: true}   # one that several nodes can mount
  plugins: []

# A JSON line for each object that leaves a rule's care.
auditLog:
  enabled: false
  # A volume for the file audit.jsonl, which all replicas share. Without one, the lines go to stdout.
  source: {}
  #  persistentVolumeClaim: {claimName: audit}   # ReadWriteMany

# For `plugin: oci://…`.
registry:
  # A Secret of type kubernetes.io/dockerconfigjson.
  credentialsSecret: ""
  # HOST:PORT of each registry that has no TLS.
  plainHttp: []

# What the chart cannot know about a custom kind.
kinds: {}
#  Mouse.example.com: {plural: mice, clusterScoped: true}

# Tells apart the installations that share a cluster. It is part of the default finalizers, so do not change it later.
instance: default
# Empty for all.
watchNamespaces: []

# Adds finalizers at creation, by MutatingAdmissionPolicy.
admission:
  enabled: false

# The pre-delete hook, which takes every finalizer off.
uninstall:
  enabled: true
  # How long pending cleanups may take. Keep it below Helm's --timeout, which is 5m.
  wait: 3m
  # For instance to keep out a sidecar that would never let the Job end.
  podAnnotations: {}

rbac:
  create: true
  # Passes on a grant's "*" for API groups or resources, which in RBAC takes in Secrets.
  allowWildcards: false
  # Where a rule names its namespaces, allows only list and watch beyond them. docs/permissions.md has the catch.
  narrow: false
  # More rules for the ClusterRole.
  extraRules: []

serviceAccount:
  create: true
  name: ""
  annotations: {}

image:
  # No image is published: `make image IMAGE=…` builds one to push.
  repository: localhost/epilogue
  # The default is the chart's appVersion.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""
commonLabels: {}

replicaCount: 2
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

log:
  level: info
  format: json

# Compiling a large plugin, such as one in Python, takes some 400Mi for a moment.
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 1Gi}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

livenessProbe:
  httpGet: {path: /healthz, port: admin}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: admin}
  periodSeconds: 5
  timeoutSeconds: 5

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# The default prefers to keep the replicas on different nodes.
affinity: {}
topologySpreadConstraints: []
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

service:
  port: 8080
  annotations: {}

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

networkPolicy:
  enabled: false
  # The peers that may read the metrics. Empty for any.
  metricsFrom: []
  # Limits egress to DNS, an API server on 443 or 6443, the ports that `rules` call, and `egress`.
  egressFromRules: false
  # Egress rules. On their own, they must allow DNS, the API server and what the rules call. With neither, there is no limit.
  egress: []
