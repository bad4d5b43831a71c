import { DeleteBucketCommand, DeleteObjectCommand, NoSuchBucket, S3Client, paginateListObjectsV2 } from "@aws-sdk/client-s3";

/** Empties and deletes a bucket. It has no key: the grant's auth.aws replaces the signature of each request. */
export async function deleteBucket(endpoint: string, Bucket: string): Promise<string> {
  const credentials = { accessKeyId: "unused", secretAccessKey: "unused" };
  const client = new S3Client({ region: "eu-west-1", endpoint, forcePathStyle: true, credentials });
  try {
    for await (const page of paginateListObjectsV2({ client, pageSize: 2 }, { Bucket })) {
      for (const { Key } of page.Contents ?? []) await client.send(new DeleteObjectCommand({ Bucket, Key }));
    }
    await client.send(new DeleteBucketCommand({ Bucket }));
  } catch (error) {
    if (error instanceof NoSuchBucket) return "there is no bucket";
    throw error;
  }
  return "deleted the bucket";
}
