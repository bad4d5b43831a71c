# Removes a claim's backups from S3 with the AWS CLI. The Job runs in a namespace
# that outlives the claim's, as a service account that holds the cloud's permissions.
apiVersion: epilogue.dev/v1
kind: Rule
metadata:
  name: purge-backups
spec:
  match:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      namespaces: [shop]
      labelSelector: example.com/backups=s3
  plugin: run-job
  config:
    namespace: cleanup
    jobTemplate:
      spec:
        backoffLimit: 3
        activeDeadlineSeconds: 1800
        ttlSecondsAfterFinished: 600
        template:
          spec:
            serviceAccountName: purge-backups
            containers:
              - name: purge
                image: amazon/aws-cli
                args: [s3, rm, --recursive, "s3://example-backups/{{ object.metadata.uid }}/"]
  allow:
    kubernetes:
      - {apiGroups: [batch], resources: [jobs], verbs: [get, create, patch, delete], namespaces: [cleanup]}
      - {apiGroups: [""], resources: [events, pods], verbs: [list], namespaces: [cleanup]}
