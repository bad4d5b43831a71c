apiVersion: epilogue.dev/v1
kind: Rule
metadata: {name: main}
spec:
  match: [{apiVersion: v1, kind: LimitRange}]
  plugin: puppet
  allow:
    kubernetes: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"]}]
