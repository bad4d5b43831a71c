"""boto3 with no key: the grant's auth.aws signs each request."""

from typing import Any

import boto3  # type: ignore[import-untyped]
from botocore import UNSIGNED  # type: ignore[import-untyped]
from botocore.config import Config  # type: ignore[import-untyped]


def client(service: str, url: str | None = None) -> Any:
    return boto3.client(service, "eu-west-1", endpoint_url=url, config=Config(signature_version=UNSIGNED))


# boto3 reads a service's description from files, which only the build has, and then remembers it.
client("s3").get_paginator("list_objects_v2")


def delete_bucket(url: str, bucket: str) -> str:
    s3 = client("s3", url)
    try:
        s3.put_object(Bucket=bucket, Key="CLOSING", Body=b"This bucket is being deleted.")
        for page in s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, MaxKeys=2):
            for found in page.get("Contents", []):
                s3.delete_object(Bucket=bucket, Key=found["Key"])
        s3.delete_bucket(Bucket=bucket)
    except s3.exceptions.NoSuchBucket:
        return "there is no bucket"
    return "deleted the bucket"


def use_another_service(url: str) -> str:
    """It fails, since the build made no such client."""
    return str(client("sqs", url).list_queues())
