name: aborts uploads, deletes versions and markers, and then the bucket
object: {apiVersion: v1, kind: Namespace, metadata: {name: pr-7, labels: {example.com/preview: "yes"}}}
http:
  - request: GET *?uploads*prefix=a%2Fb%20c
    body: &upload <ListMultipartUploadsResult><Upload><Key>a/b c</Key><UploadId>u+1</UploadId></Upload></ListMultipartUploadsResult>
  - {request: GET *?uploads*, body: *upload}
  - {request: GET *?uploads*, body: <ListMultipartUploadsResult/>}
  - request: GET *?versions*
    body: |
      <ListVersionsResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">
        <Name>acme-pr-7</Name><EncodingType>url</EncodingType>
        <Version><Key>a+b%2Bc</Key><VersionId>null</VersionId></Version>
        <DeleteMarker><Key>x%26y</Key><VersionId>v2</VersionId></DeleteMarker>
      </ListVersionsResult>
  - {request: GET *?versions*, body: <ListVersionsResult/>}
  - {request: POST *, body: <DeleteResult/>}
  - {request: DELETE *, status: 204}
attempts:
  - calls:
      - GET https://s3.eu-west-1.amazonaws.com/acme-pr-7?uploads&encoding-type=url
      - GET *?uploads*prefix=a%2Fb%20c
      - DELETE https://s3.eu-west-1.amazonaws.com/acme-pr-7/a/b%20c?uploadId=u%2B1
      - GET *?uploads*
      - GET https://s3.eu-west-1.amazonaws.com/acme-pr-7?versions&encoding-type=url
      - call: POST https://s3.eu-west-1.amazonaws.com/acme-pr-7?delete
        body: "*<Key>a b+c</Key><VersionId>null</VersionId>*<Key>x&#38;y</Key><VersionId>v2</VersionId>*"
      - GET *?versions*
      - DELETE https://s3.eu-west-1.amazonaws.com/acme-pr-7
    outcome: done
    reason: 2 versions deleted and 1 uploads aborted
again:
  http: [{request: GET *, status: 404, body: "<Error><Code>NoSuchBucket</Code><Message>gone</Message></Error>"}]
---
name: takes nothing but this bucket's NoSuchBucket for done
object: {apiVersion: v1, kind: Namespace, metadata: {name: pr-7, labels: {example.com/preview: "yes"}}}
http:
  - {request: GET *, status: 404, body: "<html>no route</html>"}
  - {request: GET *, status: 404, body: "<Error><Code>NoSuchKey</Code><Message>no key</Message></Error>"}
  - {request: GET *, status: 404, body: "<Error><Code>NoSuchBucket</Code><Message>gone</Message><BucketName>s3</BucketName></Error>"}
  - {request: GET *, status: 301, headers: {x-amz-bucket-region: us-east-2}, body: "<Error><Code>PermanentRedirect</Code><Message>moved</Message></Error>"}
  - {request: GET *, status: 307, headers: {location: /elsewhere}}
  - {request: GET *, body: <ListAllMyBucketsResult/>}
  - {request: GET *, body: <ListMultipartUploadsResult><Bucket>other</Bucket></ListMultipartUploadsResult>}
  - {request: GET *, status: 503, body: "<Error><Code>SlowDown</Code><Message>later</Message></Error>"}
attempts:
  - {outcome: stalled, reason: answered 404}
  - {outcome: stalled, reason: NoSuchKey}
  - {outcome: stalled, reason: 'of "s3"'}
  - {outcome: stalled, reason: the bucket is in us-east-2}
  - {outcome: stalled, reason: answered 307}
  - {outcome: stalled, reason: not with the bucket's uploads}
  - {outcome: stalled, reason: not with the bucket's uploads}
  - {outcome: retry, reason: SlowDown}
---
name: reads the errors for single keys inside a 200
object: {apiVersion: v1, kind: Namespace, metadata: {name: pr-7, labels: {example.com/preview: "yes"}}}
http:
  - {request: GET *?uploads*, body: <ListMultipartUploadsResult/>}
  - {request: GET *?versions*, body: <ListVersionsResult><Version><Key>a</Key><VersionId>v1</VersionId></Version></ListVersionsResult>}
  - {request: POST *, body: "<DeleteResult><Error><Code>InternalError</Code><Message>again</Message><Key>a</Key></Error></DeleteResult>"}
  - request: POST *
    body: <DeleteResult><Error><Code>AccessDenied</Code><Message>Access Denied because object protected by object lock.</Message><Key>a</Key></Error></DeleteResult>
  - {request: POST *, body: "<Error><Code>InternalError</Code><Message>late</Message></Error>"}
  - {request: POST *, body: <DeleteResult/>}
attempts:
  - {outcome: retry, reason: 'cannot delete "a": InternalError'}
  - {outcome: stalled, reason: the retention or the legal hold has to end first}
  - {outcome: retry, reason: answered 200 InternalError}
  - {outcome: wait, reason: '"a" is listed again after its deletion'}
---
name: deletes no key outside its prefix, whatever the server lists
object: {apiVersion: v1, kind: Namespace, metadata: {name: pr-7, labels: {example.com/preview: "yes"}}}
spec:
  config: {endpoint: "https://s3.eu-west-1.amazonaws.com", bucket: acme-pr-7, prefix: env-a/}
http:
  - {request: GET *?uploads*, body: <ListMultipartUploadsResult/>}
  - {request: GET *?versions*, body: <ListVersionsResult><Version><Key>env-ab/x</Key><VersionId>v1</VersionId></Version></ListVersionsResult>}
attempts:
  - calls: [GET *?uploads*, GET *?versions&encoding-type=url&prefix=env-a%2F]
    outcome: stalled
    reason: a key outside the prefix
---
name: waits when something is written just before the bucket goes
object: {apiVersion: v1, kind: Namespace, metadata: {name: pr-7, labels: {example.com/preview: "yes"}}}
http:
  - {request: GET *?uploads*, body: <ListMultipartUploadsResult/>}
  - {request: GET *?versions*, body: <ListVersionsResult/>}
  - {request: DELETE *, status: 409, body: "<Error><Code>BucketNotEmpty</Code><Message>not empty</Message></Error>"}
attempts: [{outcome: wait, reason: the server says that it is not}]
---
name: says so when new keys keep appearing
object: {apiVersion: v1, kind: Namespace, metadata: {name: pr-7, labels: {example.com/preview: "yes"}}}
http:
  - {request: GET *?uploads*, body: <ListMultipartUploadsResult/>}
  - {request: POST *, body: <DeleteResult/>}
  - {request: GET *?versions*, body: <ListVersionsResult><Version><Key>a</Key></Version></ListVersionsResult>}
  - {request: GET *?versions*, body: <ListVersionsResult><Version><Key>b</Key></Version></ListVersionsResult>}
  - {request: GET *?versions*, body: <ListVersionsResult><Version><Key>c</Key></Version></ListVersionsResult>}
  - {request: GET *?versions*, body: <ListVersionsResult><Version><Key>d</Key></Version></ListVersionsResult>}
  - {request: GET *?versions*, body: <ListVersionsResult><Version><Key>e</Key></Version></ListVersionsResult>}
attempts: [{outcome: wait, reason: new keys keep appearing}]
