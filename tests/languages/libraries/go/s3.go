package main

import (
	"context"
	"errors"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"epilogue.dev/epilogue"
)

// deleteBucket empties and deletes the namespace's bucket. It has no key: the grant's auth.aws signs each request.
func deleteBucket(target epilogue.Target, config Config) (string, error) {
	client := s3.NewFromConfig(
		aws.Config{Region: "eu-west-1", Credentials: aws.AnonymousCredentials{}, HTTPClient: http.DefaultClient},
		func(options *s3.Options) { options.BaseEndpoint, options.UsePathStyle = &config.URL, true },
	)
	ctx, bucket := context.Background(), &target.Namespace
	pages := s3.NewListObjectsV2Paginator(client, &s3.ListObjectsV2Input{Bucket: bucket, MaxKeys: aws.Int32(2)})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if errors.As(err, new(*types.NoSuchBucket)) {
			return "there is no bucket", nil
		} else if err != nil {
			return "", err
		}
		for _, object := range page.Contents {
			if _, err := client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: bucket, Key: object.Key}); err != nil {
				return "", err
			}
		}
	}
	_, err := client.DeleteBucket(ctx, &s3.DeleteBucketInput{Bucket: bucket})
	return "deleted the bucket", err
}
