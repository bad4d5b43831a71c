apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: rules.epilogue.dev
spec:
  group: epilogue.dev
  names:
    categories:
    - epilogue
    kind: Rule
    plural: rules
    shortNames:
    - eprule
    singular: rule
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.plugin
      name: Plugin
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.protected
      name: Protected
      type: integer
    - jsonPath: .status.held
      name: Held
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: Which objects get a finalizer, and which plugin cleans up for them.
        properties:
          metadata:
            type: object
          spec:
            description: Which objects get a finalizer, and which plugin cleans up for them.
            properties:
              after:
                description: Finalizers that must be gone from the object first.
                items:
                  description: Exactly one of rule and finalizer.
                  properties:
                    finalizer:
                      description: A finalizer that must be gone first.
                      nullable: true
                      type: string
                    rule:
                      description: The name of a rule that must finish first.
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: needs exactly one of rule, finalizer
                    rule: "(has(self.rule) ? 1 : 0) + (has(self.finalizer) ? 1 : 0) == 1"
                type: array
              allow:
                description: What the plugin may touch. The default is nothing.
                properties:
                  http:
                    description: URLs that the plugin may request.
                    items:
                      properties:
                        auth:
                          description: Exactly one of aws, oauth2 and login.
                          properties:
                            aws:
                              description: >-
                                Signature Version 4, with exactly one of accessKeyId, webIdentity and
                                fromEnvironment.
                              properties:
                                accessKeyId:
                                  description: >-
                                    Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                                    serviceAccountToken.
                                  x-kubernetes-preserve-unknown-fields: true
                                fromEnvironment:
                                  description: >-
                                    Take the role that IRSA or EKS Pod Identity gives the host's pod. Instance
                                    metadata is never asked.
                                  type: boolean
                                region:
                                  description: Such as eu-west-1.
                                  type: string
                                secretAccessKey:
                                  description: >-
                                    Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                                    serviceAccountToken.
                                  x-kubernetes-preserve-unknown-fields: true
                                service:
                                  description: The name that the service signs with, such as s3 or route53.
                                  type: string
                                sessionToken:
                                  description: >-
                                    Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                                    serviceAccountToken.
                                  x-kubernetes-preserve-unknown-fields: true
                                webIdentity:
                                  description: Exchange a token for the keys of a role.
                                  properties:
                                    roleArn:
                                      description: The role to assume.
                                      type: string
                                    stsUrl:
                                      description: The default is the region's own endpoint.
                                      nullable: true
                                      type: string
                                    token:
                                      description: >-
                                        Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                                        serviceAccountToken.
                                      x-kubernetes-preserve-unknown-fields: true
                                  required:
                                  - roleArn
                                  - token
                                  type: object
                              required:
                              - region
                              - service
                              type: object
                            login:
                              description: Posts JSON, and takes a token from the reply.
                              properties:
                                expiresIn:
                                  description: CEL for the seconds that the token lasts. The default is 300.
                                  nullable: true
                                  type: string
                                header:
                                  description: The header that carries the token. The default is Authorization.
                                  nullable: true
                                  type: string
                                headers:
                                  additionalProperties:
                                    description: >-
                                      Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                                      serviceAccountToken.
                                    x-kubernetes-preserve-unknown-fields: true
                                  description: Headers of the login request itself.
                                  type: object
                                json:
                                  additionalProperties:
                                    description: >-
                                      Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                                      serviceAccountToken.
                                    x-kubernetes-preserve-unknown-fields: true
                                  description: The fields of the body.
                                  type: object
                                prefix:
                                  description: >-
                                    Goes before the token. The default is "Bearer " if there is no `header`, and
                                    else nothing.
                                  nullable: true
                                  type: string
                                token:
                                  description: CEL on the reply's `body` and `headers`.
                                  type: string
                                url:
                                  description: Where to post the login.
                                  type: string
                              required:
                              - url
                              - token
                              type: object
                            oauth2:
                              description: The client credentials grant, unless `params` has another grant_type.
                              properties:
                                clientAuth:
                                  description: Where the client's id and secret go.
                                  enum:
                                  - Basic
                                  - Body
                                  type: string
                                clientId:
                                  description: >-
                                    Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                                    serviceAccountToken.
                                  x-kubernetes-preserve-unknown-fields: true
                                clientSecret:
                                  description: The client's password.
                                  x-kubernetes-preserve-unknown-fields: true
                                params:
                                  additionalProperties:
                                    description: >-
                                      Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                                      serviceAccountToken.
                                    x-kubernetes-preserve-unknown-fields: true
                                  description: Form fields to add or replace.
                                  type: object
                                scopes:
                                  description: The scopes to ask for.
                                  items:
                                    type: string
                                  type: array
                                tokenUrl:
                                  description: Where tokens are issued.
                                  type: string
                              required:
                              - tokenUrl
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: needs exactly one of aws, oauth2, login
                            rule: "(has(self.aws) ? 1 : 0) + (has(self.oauth2) ? 1 : 0) + (has(self.login) ? 1 : 0) == 1"
                        basicAuth:
                          description: A user name and a password that the host adds.
                          properties:
                            password:
                              description: >-
                                Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                                serviceAccountToken.
                              x-kubernetes-preserve-unknown-fields: true
                            username:
                              description: >-
                                Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                                serviceAccountToken.
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - username
                          - password
                          type: object
                        caFile:
                          description: "The same as `tls: {ca: {file: …}}`."
                          nullable: true
                          type: string
                        headers:
                          additionalProperties:
                            description: >-
                              Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                              serviceAccountToken.
                            x-kubernetes-preserve-unknown-fields: true
                          description: Added by the host, and never shown to the plugin.
                          type: object
                        methods:
                          description: Such as GET and DELETE.
                          items:
                            type: string
                          minItems: 1
                          type: array
                        query:
                          additionalProperties:
                            description: >-
                              Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                              serviceAccountToken.
                            x-kubernetes-preserve-unknown-fields: true
                          description: Query parameters that the host adds, and never shows to the plugin.
                          type: object
                        readOnly:
                          description: >-
                            True if these requests are harmless, so that `epilogue try` may really send
                            them.
                          type: boolean
                        tls:
                          description: Each is PEM text.
                          properties:
                            ca:
                              description: Certificates to trust in place of the system's.
                              x-kubernetes-preserve-unknown-fields: true
                            cert:
                              description: The client's certificate.
                              x-kubernetes-preserve-unknown-fields: true
                            key:
                              description: The key of the client's certificate.
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        url:
                          description: An origin and a path prefix. * stands for one host label.
                          pattern: ^[hH][tT][tT][pP][sS]?://
                          type: string
                      required:
                      - url
                      - methods
                      type: object
                    type: array
                  kubernetes:
                    description: Objects that the plugin may read or change.
                    items:
                      properties:
                        apiGroups:
                          description: As in RBAC. The core group is "".
                          items:
                            type: string
                          minItems: 1
                          type: array
                        namespaces:
                          description: The default is the target's own. "*" is all, and cluster-scoped kinds.
                          items:
                            type: string
                          nullable: true
                          type: array
                        resourceNames:
                          description: The default is any name.
                          items:
                            type: string
                          nullable: true
                          type: array
                        resources:
                          description: Lower-case plurals, as in RBAC.
                          items:
                            type: string
                          minItems: 1
                          type: array
                        verbs:
                          description: Any of get, list, create, patch and delete.
                          items:
                            type: string
                          minItems: 1
                          type: array
                      required:
                      - apiGroups
                      - resources
                      - verbs
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  sql:
                    description: Databases that the plugin may run statements on.
                    items:
                      description: A database that the host logs in to.
                      properties:
                        address:
                          description: HOST:PORT. The default port is the driver's.
                          type: string
                        database:
                          description: Required for postgres.
                          nullable: true
                          type: string
                        driver:
                          description: mysql covers MariaDB.
                          enum:
                          - postgres
                          - mysql
                          type: string
                        name:
                          description: What the plugin calls this connection.
                          type: string
                        password:
                          description: >-
                            Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                            serviceAccountToken.
                          x-kubernetes-preserve-unknown-fields: true
                        readOnly:
                          description: >-
                            True runs each statement in a read-only transaction, so that `epilogue try` may
                            really send it.
                          type: boolean
                        tls:
                          description: The default requires TLS.
                          properties:
                            ca:
                              description: PEM certificates to trust in place of the system's.
                              x-kubernetes-preserve-unknown-fields: true
                            cert:
                              description: The client's certificate, as PEM.
                              x-kubernetes-preserve-unknown-fields: true
                            key:
                              description: The key of the client's certificate.
                              x-kubernetes-preserve-unknown-fields: true
                            mode:
                              description: Verify requires TLS, and checks the server's certificate and name.
                              enum:
                              - Verify
                              - Disable
                              type: string
                          type: object
                        username:
                          description: >-
                            Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                            serviceAccountToken.
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - name
                      - driver
                      - address
                      - username
                      type: object
                    type: array
                  tcp:
                    description: Servers that the plugin may connect to.
                    items:
                      description: A server with a protocol that the plugin speaks itself.
                      properties:
                        address:
                          description: HOST:PORT. * stands for one host label.
                          type: string
                        readOnly:
                          description: >-
                            True if whatever is sent there is harmless, so that `epilogue try` may really
                            connect.
                          type: boolean
                        tls:
                          description: The default requires TLS.
                          properties:
                            ca:
                              description: PEM certificates to trust in place of the system's.
                              x-kubernetes-preserve-unknown-fields: true
                            cert:
                              description: The client's certificate, as PEM.
                              x-kubernetes-preserve-unknown-fields: true
                            key:
                              description: The key of the client's certificate.
                              x-kubernetes-preserve-unknown-fields: true
                            mode:
                              description: Verify requires TLS, and checks the server's certificate and name.
                              enum:
                              - Verify
                              - Disable
                              type: string
                          type: object
                      required:
                      - address
                      type: object
                    type: array
                type: object
              allowSkip:
                description: False ignores the skip annotation. The default is true.
                nullable: true
                type: boolean
              brake:
                description: Stops new cleanups once more than `max` objects need one within `per`.
                properties:
                  max:
                    description: How many cleanups may start.
                    maximum: 5000
                    minimum: 1
                    type: integer
                  per:
                    description: In how long a time, such as 10m.
                    pattern: ^([0-9.]+(ns|us|µs|ms|s|m|h))+$
                    type: string
                required:
                - max
                - per
                type: object
              config:
                description: The plugin's own settings. Strings may hold {{ CEL }} templates.
                x-kubernetes-preserve-unknown-fields: true
              deadline:
                description: How long a cleanup may take. The default is for ever.
                properties:
                  after:
                    description: Counts from the first attempt.
                    pattern: ^([0-9.]+(ns|us|µs|ms|s|m|h))+$
                    type: string
                  then:
                    description: What happens to an object that is still held at its deadline.
                    enum:
                    - Hold
                    - Release
                    type: string
                required:
                - after
                type: object
              finalizer:
                description: The finalizer's name, and who adds it.
                properties:
                  add:
                    description: False finishes a finalizer that someone else adds.
                    nullable: true
                    type: boolean
                  formerNames:
                    description: Honoured and removed, never added.
                    items:
                      type: string
                    type: array
                  name:
                    description: The default is epilogue.dev/ and the rule's name.
                    nullable: true
                    type: string
                type: object
              freshness:
                description: >-
                  Watch saves the read before a cleanup, which may then start from a copy that is
                  250 ms old. The default is Live.
                enum:
                - Live
                - Watch
                type: string
              limits:
                description: What attempts may use.
                properties:
                  concurrency:
                    description: Attempts at once. The default is 32.
                    maximum: 1024
                    minimum: 1
                    nullable: true
                    type: integer
                  memory:
                    description: Memory for one attempt. The default is 64Mi.
                    nullable: true
                    type: string
                  timeout:
                    description: Wall time for one attempt. The default is 30s.
                    nullable: true
                    pattern: ^([0-9.]+(ns|us|µs|ms|s|m|h))+$
                    type: string
                type: object
              match:
                description: Any entry may match.
                items:
                  properties:
                    apiVersion:
                      description: Such as v1 or apps/v1.
                      type: string
                    excludeNamespaces:
                      description: Namespaces to leave out, written like `namespaces`.
                      items:
                        type: string
                      type: array
                    kind:
                      description: As manifests spell it, such as Service.
                      type: string
                    labelSelector:
                      description: In kubectl's syntax.
                      minLength: 1
                      nullable: true
                      type: string
                    namespaces:
                      description: Names, in which * stands for any text. The default is all namespaces.
                      items:
                        type: string
                      minItems: 1
                      nullable: true
                      type: array
                    when:
                      description: A CEL condition on `object`.
                      maxLength: 4096
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - apiVersion
                  - kind
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                minItems: 1
                type: array
              mode:
                description: >-
                  Paused runs no cleanup. Release takes the finalizer off without one. Retire
                  cleans up for live objects too.
                enum:
                - Active
                - Paused
                - Release
                - Retire
                type: string
              onUnmatch:
                description: What happens to the finalizer of a live object that stops matching.
                enum:
                - Keep
                - Release
                type: string
              plugin:
                description: >-
                  NAME.wasm beside the rule, else a bundled plugin; or
                  oci://REGISTRY/NAME@sha256:DIGEST.
                minLength: 1
                type: string
              resource:
                description: The outside thing that an object stands for.
                properties:
                  id:
                    description: A template for the thing's name, which config and grants have as `resource.id`.
                    type: string
                  inventory:
                    description: "The plugin's own: how to list the ids that exist."
                    x-kubernetes-preserve-unknown-fields: true
                  scanEvery:
                    description: How often the host looks for leaks. The default is never.
                    nullable: true
                    type: string
                  scope:
                    description: Where objects with one id count as its owners.
                    enum:
                    - Namespace
                    - Cluster
                    type: string
                required:
                - id
                type: object
              retire:
                description: For mode Retire.
                properties:
                  after:
                    description: Rules that must have no object left before live objects are cleaned.
                    items:
                      type: string
                    type: array
                  confirm:
                    description: This rule's name. Mode Retire needs it, since it cleans up for live objects.
                    nullable: true
                    type: string
                type: object
              retry:
                description: The back-off after a failed attempt.
                properties:
                  max:
                    description: The longest back-off. The default is 5m.
                    nullable: true
                    pattern: ^([0-9.]+(ns|us|µs|ms|s|m|h))+$
                    type: string
                  min:
                    description: The first back-off. The default is 1s.
                    nullable: true
                    pattern: ^([0-9.]+(ns|us|µs|ms|s|m|h))+$
                    type: string
                type: object
              skipWhen:
                description: A CEL condition on the deleting `object`. True lets it go without cleanup.
                maxLength: 4096
                minLength: 1
                nullable: true
                type: string
            required:
            - match
            - plugin
            type: object
          status:
            default:
              conditions:
              - lastTransitionTime: "1970-01-01T00:00:00Z"
                message: it waits for a host with --cluster-rules to read it
                observedGeneration: 0
                reason: Pending
                status: Unknown
                type: Ready
              held: 0
              observedGeneration: -1
              orphans: 0
              protected: 0
              stuck: 0
            description: What the host says of it.
            properties:
              conditions:
                description: >-
                  Ready says that it works as written. Stalled says that a person has to act, and
                  Reconciling that the host is still at work.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation that this is about.
                      type: integer
                    reason:
                      description: One word for the cause.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: Ready, Stalled or Reconciling.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              finalizer:
                description: The finalizer that the rule puts on objects.
                nullable: true
                type: string
              held:
                description: Objects that wait for their cleanup. Each says why in its status annotation.
                type: integer
              inForce:
                description: >-
                  For a NamespaceRule, the version that runs. It differs from the spec while that
                  does not load.
                properties:
                  spec:
                    description: The spec, as far as the class allows it.
                    x-kubernetes-preserve-unknown-fields: true
                  standing:
                    description: Whether a rule has a plugin that accepts it. One that has none runs no cleanup.
                    enum:
                    - working
                    - lapsed
                    - refused
                    - loading
                    - replacing
                    - orphaned
                    type: string
                required:
                - spec
                - standing
                type: object
              observedGeneration:
                description: The generation that the conditions are about.
                type: integer
              orphans:
                description: Objects that have the finalizer, and that the rule no longer covers.
                type: integer
              pluginDigest:
                description: The digest of the plugin that runs.
                nullable: true
                type: string
              protected:
                description: Objects that have the finalizer.
                type: integer
              rules:
                description: For a class, how many NamespaceRules use it.
                nullable: true
                type: integer
              stuck:
                description: Held objects that will stay so until a person acts.
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name goes into a finalizer, and may have at most 63 characters
          rule: size(self.metadata.name) <= 63
        - message: >-
            mode Retire runs the cleanup for live objects; if you mean that, set
            retire.confirm to the rule's name
          rule: "!has(self.spec.mode) || self.spec.mode != 'Retire' || has(self.spec.retire) && has(self.spec.retire.confirm) && self.spec.retire.confirm == self.metadata.name"
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: ruleclasses.epilogue.dev
spec:
  group: epilogue.dev
  names:
    categories:
    - epilogue
    kind: RuleClass
    plural: ruleclasses
    shortNames:
    - epclass
    singular: ruleclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.plugin
      name: Plugin
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.rules
      name: Rules
      type: integer
    - jsonPath: .status.protected
      name: Protected
      type: integer
    - jsonPath: .status.held
      name: Held
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: "What teams may use: a plugin, and all its access."
        properties:
          metadata:
            type: object
          spec:
            description: "What teams may use: a plugin, and all its access."
            properties:
              allow:
                description: What the plugin may touch. The default is nothing.
                properties:
                  http:
                    description: URLs that the plugin may request.
                    items:
                      properties:
                        auth:
                          description: Exactly one of aws, oauth2 and login.
                          properties:
                            aws:
                              description: >-
                                Signature Version 4, with exactly one of accessKeyId, webIdentity and
                                fromEnvironment.
                              properties:
                                accessKeyId:
                                  description: >-
                                    Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                                    serviceAccountToken.
                                  x-kubernetes-preserve-unknown-fields: true
                                fromEnvironment:
                                  description: >-
                                    Take the role that IRSA or EKS Pod Identity gives the host's pod. Instance
                                    metadata is never asked.
                                  type: boolean
                                region:
                                  description: Such as eu-west-1.
                                  type: string
                                secretAccessKey:
                                  description: >-
                                    Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                                    serviceAccountToken.
                                  x-kubernetes-preserve-unknown-fields: true
                                service:
                                  description: The name that the service signs with, such as s3 or route53.
                                  type: string
                                sessionToken:
                                  description: >-
                                    Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                                    serviceAccountToken.
                                  x-kubernetes-preserve-unknown-fields: true
                                webIdentity:
                                  description: Exchange a token for the keys of a role.
                                  properties:
                                    roleArn:
                                      description: The role to assume.
                                      type: string
                                    stsUrl:
                                      description: The default is the region's own endpoint.
                                      nullable: true
                                      type: string
                                    token:
                                      description: >-
                                        Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                                        serviceAccountToken.
                                      x-kubernetes-preserve-unknown-fields: true
                                  required:
                                  - roleArn
                                  - token
                                  type: object
                              required:
                              - region
                              - service
                              type: object
                            login:
                              description: Posts JSON, and takes a token from the reply.
                              properties:
                                expiresIn:
                                  description: CEL for the seconds that the token lasts. The default is 300.
                                  nullable: true
                                  type: string
                                header:
                                  description: The header that carries the token. The default is Authorization.
                                  nullable: true
                                  type: string
                                headers:
                                  additionalProperties:
                                    description: >-
                                      Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                                      serviceAccountToken.
                                    x-kubernetes-preserve-unknown-fields: true
                                  description: Headers of the login request itself.
                                  type: object
                                json:
                                  additionalProperties:
                                    description: >-
                                      Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                                      serviceAccountToken.
                                    x-kubernetes-preserve-unknown-fields: true
                                  description: The fields of the body.
                                  type: object
                                prefix:
                                  description: >-
                                    Goes before the token. The default is "Bearer " if there is no `header`, and
                                    else nothing.
                                  nullable: true
                                  type: string
                                token:
                                  description: CEL on the reply's `body` and `headers`.
                                  type: string
                                url:
                                  description: Where to post the login.
                                  type: string
                              required:
                              - url
                              - token
                              type: object
                            oauth2:
                              description: The client credentials grant, unless `params` has another grant_type.
                              properties:
                                clientAuth:
                                  description: Where the client's id and secret go.
                                  enum:
                                  - Basic
                                  - Body
                                  type: string
                                clientId:
                                  description: >-
                                    Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                                    serviceAccountToken.
                                  x-kubernetes-preserve-unknown-fields: true
                                clientSecret:
                                  description: The client's password.
                                  x-kubernetes-preserve-unknown-fields: true
                                params:
                                  additionalProperties:
                                    description: >-
                                      Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                                      serviceAccountToken.
                                    x-kubernetes-preserve-unknown-fields: true
                                  description: Form fields to add or replace.
                                  type: object
                                scopes:
                                  description: The scopes to ask for.
                                  items:
                                    type: string
                                  type: array
                                tokenUrl:
                                  description: Where tokens are issued.
                                  type: string
                              required:
                              - tokenUrl
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: needs exactly one of aws, oauth2, login
                            rule: "(has(self.aws) ? 1 : 0) + (has(self.oauth2) ? 1 : 0) + (has(self.login) ? 1 : 0) == 1"
                        basicAuth:
                          description: A user name and a password that the host adds.
                          properties:
                            password:
                              description: >-
                                Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                                serviceAccountToken.
                              x-kubernetes-preserve-unknown-fields: true
                            username:
                              description: >-
                                Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                                serviceAccountToken.
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - username
                          - password
                          type: object
                        caFile:
                          description: "The same as `tls: {ca: {file: …}}`."
                          nullable: true
                          type: string
                        headers:
                          additionalProperties:
                            description: >-
                              Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                              serviceAccountToken.
                            x-kubernetes-preserve-unknown-fields: true
                          description: Added by the host, and never shown to the plugin.
                          type: object
                        methods:
                          description: Such as GET and DELETE.
                          items:
                            type: string
                          minItems: 1
                          type: array
                        query:
                          additionalProperties:
                            description: >-
                              Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                              serviceAccountToken.
                            x-kubernetes-preserve-unknown-fields: true
                          description: Query parameters that the host adds, and never shows to the plugin.
                          type: object
                        readOnly:
                          description: >-
                            True if these requests are harmless, so that `epilogue try` may really send
                            them.
                          type: boolean
                        tls:
                          description: Each is PEM text.
                          properties:
                            ca:
                              description: Certificates to trust in place of the system's.
                              x-kubernetes-preserve-unknown-fields: true
                            cert:
                              description: The client's certificate.
                              x-kubernetes-preserve-unknown-fields: true
                            key:
                              description: The key of the client's certificate.
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        url:
                          description: An origin and a path prefix. * stands for one host label.
                          pattern: ^[hH][tT][tT][pP][sS]?://
                          type: string
                      required:
                      - url
                      - methods
                      type: object
                    type: array
                  kubernetes:
                    description: Objects that the plugin may read or change.
                    items:
                      properties:
                        apiGroups:
                          description: As in RBAC. The core group is "".
                          items:
                            type: string
                          minItems: 1
                          type: array
                        namespaces:
                          description: The default is the target's own. "*" is all, and cluster-scoped kinds.
                          items:
                            type: string
                          nullable: true
                          type: array
                        resourceNames:
                          description: The default is any name.
                          items:
                            type: string
                          nullable: true
                          type: array
                        resources:
                          description: Lower-case plurals, as in RBAC.
                          items:
                            type: string
                          minItems: 1
                          type: array
                        verbs:
                          description: Any of get, list, create, patch and delete.
                          items:
                            type: string
                          minItems: 1
                          type: array
                      required:
                      - apiGroups
                      - resources
                      - verbs
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  sql:
                    description: Databases that the plugin may run statements on.
                    items:
                      description: A database that the host logs in to.
                      properties:
                        address:
                          description: HOST:PORT. The default port is the driver's.
                          type: string
                        database:
                          description: Required for postgres.
                          nullable: true
                          type: string
                        driver:
                          description: mysql covers MariaDB.
                          enum:
                          - postgres
                          - mysql
                          type: string
                        name:
                          description: What the plugin calls this connection.
                          type: string
                        password:
                          description: >-
                            Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                            serviceAccountToken.
                          x-kubernetes-preserve-unknown-fields: true
                        readOnly:
                          description: >-
                            True runs each statement in a read-only transaction, so that `epilogue try` may
                            really send it.
                          type: boolean
                        tls:
                          description: The default requires TLS.
                          properties:
                            ca:
                              description: PEM certificates to trust in place of the system's.
                              x-kubernetes-preserve-unknown-fields: true
                            cert:
                              description: The client's certificate, as PEM.
                              x-kubernetes-preserve-unknown-fields: true
                            key:
                              description: The key of the client's certificate.
                              x-kubernetes-preserve-unknown-fields: true
                            mode:
                              description: Verify requires TLS, and checks the server's certificate and name.
                              enum:
                              - Verify
                              - Disable
                              type: string
                          type: object
                        username:
                          description: >-
                            Plain text, or exactly one of value, file, secretKeyRef, targetSecretKeyRef and
                            serviceAccountToken.
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - name
                      - driver
                      - address
                      - username
                      type: object
                    type: array
                  tcp:
                    description: Servers that the plugin may connect to.
                    items:
                      description: A server with a protocol that the plugin speaks itself.
                      properties:
                        address:
                          description: HOST:PORT. * stands for one host label.
                          type: string
                        readOnly:
                          description: >-
                            True if whatever is sent there is harmless, so that `epilogue try` may really
                            connect.
                          type: boolean
                        tls:
                          description: The default requires TLS.
                          properties:
                            ca:
                              description: PEM certificates to trust in place of the system's.
                              x-kubernetes-preserve-unknown-fields: true
                            cert:
                              description: The client's certificate, as PEM.
                              x-kubernetes-preserve-unknown-fields: true
                            key:
                              description: The key of the client's certificate.
                              x-kubernetes-preserve-unknown-fields: true
                            mode:
                              description: Verify requires TLS, and checks the server's certificate and name.
                              enum:
                              - Verify
                              - Disable
                              type: string
                          type: object
                      required:
                      - address
                      type: object
                    type: array
                type: object
              allowSkip:
                description: False ignores the skip annotation. The default is true.
                nullable: true
                type: boolean
              config:
                description: >-
                  The plugin's settings, which teams then cannot supply. Needed if the class
                  grants sql, tcp, auth.aws, Kubernetes writes or other namespaces.
                x-kubernetes-preserve-unknown-fields: true
              excludeNamespaces:
                description: Namespaces that may not use it, though `namespaces` has them.
                items:
                  type: string
                type: array
              kinds:
                description: The kinds that a team may match. All must be namespaced.
                items:
                  properties:
                    apiVersion:
                      description: Such as v1 or apps/v1. Teams must write the same version.
                      type: string
                    kind:
                      description: As manifests spell it, such as Service.
                      type: string
                  required:
                  - apiVersion
                  - kind
                  type: object
                minItems: 1
                type: array
              limits:
                description: The rules of one namespace share the concurrency.
                properties:
                  concurrency:
                    description: Attempts at once. The default is 32.
                    maximum: 1024
                    minimum: 1
                    nullable: true
                    type: integer
                  memory:
                    description: Memory for one attempt. The default is 64Mi.
                    nullable: true
                    type: string
                  timeout:
                    description: Wall time for one attempt. The default is 30s.
                    nullable: true
                    pattern: ^([0-9.]+(ns|us|µs|ms|s|m|h))+$
                    type: string
                type: object
              maxRules:
                description: How many rules of this class each namespace may have. The default is 20.
                maximum: 100
                minimum: 1
                nullable: true
                type: integer
              namespaces:
                description: The namespaces that may use the class. In a name, * stands for any text.
                items:
                  type: string
                minItems: 1
                type: array
              plugin:
                description: >-
                  NAME.wasm in the host's directory, else a bundled plugin; or
                  oci://REGISTRY/NAME@sha256:DIGEST.
                minLength: 1
                type: string
              resource:
                description: >-
                  The outside thing that an object stands for. Its owners are sought in the
                  object's namespace.
                properties:
                  id:
                    description: A template for the thing's name, which config and grants have as `resource.id`.
                    type: string
                required:
                - id
                type: object
              retry:
                description: The back-off after a failed attempt.
                properties:
                  max:
                    description: The longest back-off. The default is 5m.
                    nullable: true
                    pattern: ^([0-9.]+(ns|us|µs|ms|s|m|h))+$
                    type: string
                  min:
                    description: The first back-off. The default is 1s.
                    nullable: true
                    pattern: ^([0-9.]+(ns|us|µs|ms|s|m|h))+$
                    type: string
                type: object
            required:
            - namespaces
            - kinds
            - plugin
            type: object
          status:
            default:
              conditions:
              - lastTransitionTime: "1970-01-01T00:00:00Z"
                message: it waits for a host with --cluster-rules to read it
                observedGeneration: 0
                reason: Pending
                status: Unknown
                type: Ready
              held: 0
              observedGeneration: -1
              orphans: 0
              protected: 0
              stuck: 0
            description: What the host says of it.
            properties:
              conditions:
                description: >-
                  Ready says that it works as written. Stalled says that a person has to act, and
                  Reconciling that the host is still at work.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation that this is about.
                      type: integer
                    reason:
                      description: One word for the cause.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: Ready, Stalled or Reconciling.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              finalizer:
                description: The finalizer that the rule puts on objects.
                nullable: true
                type: string
              held:
                description: Objects that wait for their cleanup. Each says why in its status annotation.
                type: integer
              inForce:
                description: >-
                  For a NamespaceRule, the version that runs. It differs from the spec while that
                  does not load.
                properties:
                  spec:
                    description: The spec, as far as the class allows it.
                    x-kubernetes-preserve-unknown-fields: true
                  standing:
                    description: Whether a rule has a plugin that accepts it. One that has none runs no cleanup.
                    enum:
                    - working
                    - lapsed
                    - refused
                    - loading
                    - replacing
                    - orphaned
                    type: string
                required:
                - spec
                - standing
                type: object
              observedGeneration:
                description: The generation that the conditions are about.
                type: integer
              orphans:
                description: Objects that have the finalizer, and that the rule no longer covers.
                type: integer
              pluginDigest:
                description: The digest of the plugin that runs.
                nullable: true
                type: string
              protected:
                description: Objects that have the finalizer.
                type: integer
              rules:
                description: For a class, how many NamespaceRules use it.
                nullable: true
                type: integer
              stuck:
                description: Held objects that will stay so until a person acts.
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name goes into a finalizer, and may have at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: namespacerules.epilogue.dev
spec:
  group: epilogue.dev
  names:
    categories:
    - epilogue
    kind: NamespaceRule
    plural: namespacerules
    shortNames:
    - nsrule
    singular: namespacerule
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.class
      name: Class
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.protected
      name: Protected
      type: integer
    - jsonPath: .status.held
      name: Held
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: Which objects of this namespace use a class, and with what config.
        properties:
          metadata:
            type: object
          spec:
            description: Which objects of this namespace use a class, and with what config.
            properties:
              class:
                description: The name of a RuleClass, which has the plugin and its access.
                maxLength: 63
                minLength: 1
                type: string
              config:
                description: >-
                  The plugin's own settings, unless the class fixes them. Strings may hold {{ CEL
                  }} templates.
                x-kubernetes-preserve-unknown-fields: true
              deadline:
                description: How long a cleanup may take. The default is for ever.
                properties:
                  after:
                    description: Counts from the first attempt.
                    pattern: ^([0-9.]+(ns|us|µs|ms|s|m|h))+$
                    type: string
                  then:
                    description: What happens to an object that is still held at its deadline.
                    enum:
                    - Hold
                    - Release
                    type: string
                required:
                - after
                type: object
              match:
                description: Any entry may match.
                items:
                  properties:
                    apiVersion:
                      description: As the class lists it.
                      type: string
                    kind:
                      description: One of the class's kinds.
                      type: string
                    labelSelector:
                      description: In kubectl's syntax.
                      minLength: 1
                      nullable: true
                      type: string
                    when:
                      description: A CEL condition on `object`.
                      maxLength: 4096
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - apiVersion
                  - kind
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 8
                minItems: 1
                type: array
              mode:
                description: >-
                  Paused runs no cleanup. Release takes the finalizer off without one. Retire
                  cleans up for live objects too.
                enum:
                - Active
                - Paused
                - Release
                - Retire
                type: string
              onUnmatch:
                description: What happens to the finalizer of a live object that stops matching.
                enum:
                - Keep
                - Release
                type: string
              retire:
                description: For mode Retire.
                properties:
                  confirm:
                    description: This rule's name. Mode Retire needs it, since it cleans up for live objects.
                    type: string
                required:
                - confirm
                type: object
              skipWhen:
                description: A CEL condition on the deleting `object`. True lets it go without cleanup.
                maxLength: 4096
                minLength: 1
                nullable: true
                type: string
            required:
            - class
            - match
            type: object
          status:
            default:
              conditions:
              - lastTransitionTime: "1970-01-01T00:00:00Z"
                message: it waits for a host with --cluster-rules to read it
                observedGeneration: 0
                reason: Pending
                status: Unknown
                type: Ready
              held: 0
              observedGeneration: -1
              orphans: 0
              protected: 0
              stuck: 0
            description: What the host says of it.
            properties:
              conditions:
                description: >-
                  Ready says that it works as written. Stalled says that a person has to act, and
                  Reconciling that the host is still at work.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation that this is about.
                      type: integer
                    reason:
                      description: One word for the cause.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: Ready, Stalled or Reconciling.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              finalizer:
                description: The finalizer that the rule puts on objects.
                nullable: true
                type: string
              held:
                description: Objects that wait for their cleanup. Each says why in its status annotation.
                type: integer
              inForce:
                description: >-
                  For a NamespaceRule, the version that runs. It differs from the spec while that
                  does not load.
                properties:
                  spec:
                    description: The spec, as far as the class allows it.
                    x-kubernetes-preserve-unknown-fields: true
                  standing:
                    description: Whether a rule has a plugin that accepts it. One that has none runs no cleanup.
                    enum:
                    - working
                    - lapsed
                    - refused
                    - loading
                    - replacing
                    - orphaned
                    type: string
                required:
                - spec
                - standing
                type: object
              observedGeneration:
                description: The generation that the conditions are about.
                type: integer
              orphans:
                description: Objects that have the finalizer, and that the rule no longer covers.
                type: integer
              pluginDigest:
                description: The digest of the plugin that runs.
                nullable: true
                type: string
              protected:
                description: Objects that have the finalizer.
                type: integer
              rules:
                description: For a class, how many NamespaceRules use it.
                nullable: true
                type: integer
              stuck:
                description: Held objects that will stay so until a person acts.
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name goes into a finalizer, and may have at most 63 characters
          rule: size(self.metadata.name) <= 63
        - message: >-
            mode Retire runs the cleanup for live objects; if you mean that, set
            retire.confirm to the rule's name
          rule: "!has(self.spec.mode) || self.spec.mode != 'Retire' || has(self.spec.retire) && has(self.spec.retire.confirm) && self.spec.retire.confirm == self.metadata.name"
    served: true
    storage: true
    subresources:
      status: {}
