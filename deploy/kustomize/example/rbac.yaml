apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: epilogue-rules
rules:
- apiGroups:
  - ""
  resources:
  - services
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - apiextensions.k8s.io
  resources:
  - customresourcedefinitions
  verbs:
  - get
  - list
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: epilogue-rules
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: epilogue-rules
subjects:
- kind: ServiceAccount
  name: epilogue
  namespace: epilogue
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: epilogue-rules
  namespace: epilogue
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - create
- apiGroups:
  - ""
  resourceNames:
  - epilogue-ledger
  resources:
  - configmaps
  verbs:
  - get
  - list
  - update
  - watch
- apiGroups:
  - ""
  resourceNames:
  - dns
  resources:
  - secrets
  verbs:
  - get
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - epilogue-leader
  resources:
  - leases
  verbs:
  - get
  - list
  - update
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: epilogue-rules
  namespace: epilogue
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: epilogue-rules
subjects:
- kind: ServiceAccount
  name: epilogue
  namespace: epilogue
