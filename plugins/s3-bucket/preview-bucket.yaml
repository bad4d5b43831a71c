apiVersion: epilogue.dev/v1
kind: Rule
metadata:
  name: preview-bucket
spec:
  match: [{apiVersion: v1, kind: Namespace, labelSelector: example.com/preview}]
  after: [{finalizer: kubernetes}]   # once its pods are gone
  plugin: s3-bucket
  config:
    endpoint: https://s3.eu-west-1.amazonaws.com
    bucket: acme-{{ object.metadata.name }}
  allow:
    http:
      - url: https://s3.eu-west-1.amazonaws.com/acme-{{ object.metadata.name }}
        methods: [POST, DELETE]
        auth: &aws
          aws:
            region: eu-west-1
            service: s3
            accessKeyId: {secretKeyRef: {name: s3, key: id}}
            secretAccessKey: {secretKeyRef: {name: s3, key: key}}
      # A grant of its own, so that `epilogue try` may list the bucket.
      - url: https://s3.eu-west-1.amazonaws.com/acme-{{ object.metadata.name }}
        methods: [GET]
        readOnly: true
        auth: *aws
