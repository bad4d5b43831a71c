name: lists the buckets with the prefix, over pages
spec:
  resource:
    id: acme-{{ object.metadata.name }}
    inventory: {endpoint: "https://s3.example.com", bucketPrefix: acme-}
  allow: {http: [{url: "https://s3.example.com/", methods: [GET], readOnly: true}]}
http:
  - request: GET https://s3.example.com/?max-buckets=1000&prefix=acme-
    body: <ListAllMyBucketsResult><Buckets><Bucket><Name>acme-a</Name></Bucket></Buckets><ContinuationToken>t+</ContinuationToken></ListAllMyBucketsResult>
  - request: GET *&continuation-token=t%2B
    body: <ListAllMyBucketsResult><Buckets><Bucket><Name>acme-b</Name></Bucket><Bucket><Name>other</Name></Bucket></Buckets></ListAllMyBucketsResult>
inventory: {ids: [acme-a, acme-b]}
---
name: takes no other reply for a list of buckets
spec:
  resource:
    id: acme-{{ object.metadata.name }}
    inventory: {endpoint: "https://s3.example.com", bucketPrefix: acme-}
  allow: {http: [{url: "https://s3.example.com/", methods: [GET], readOnly: true}]}
http: [{request: GET *, body: <ListBucketResult/>}]
inventory: {error: not with a list of buckets}
