"""Empties and deletes a bucket with boto3's batch delete, and prints the seconds that it took."""

import sys
import time

import boto3


def main(endpoint: str, name: str) -> None:
    bucket = boto3.resource("s3", endpoint_url=endpoint).Bucket(name)
    started = time.monotonic()
    bucket.object_versions.delete()
    bucket.delete()
    print(time.monotonic() - started)


if __name__ == "__main__":
    main(*sys.argv[1:])
