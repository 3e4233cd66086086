package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/fission-krm/fission-krm/pkg/archive"
)

type s3Client = minio.Client

// newS3Client is configured as AWS's own tools are.
func (s *session) newS3Client() (*s3Client, error) {
	endpoint, err := url.Parse(cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"),
		"https://s3.amazonaws.com"))
	if err != nil || endpoint.Host == "" || endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("AWS_ENDPOINT_URL must be like https://s3.example.com, without credentials or a path")
	}
	providers := []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}}
	hasRole := cmp.Or(os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE"), os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"),
		os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")) != ""
	if hasRole || !strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true") {
		providers = append(providers, &credentials.IAM{Client: &http.Client{Timeout: 5 * time.Second}})
	}
	chain := credentials.NewChainCredentials(providers)
	found, err := chain.GetWithContext(nil)
	if err != nil || found.SecretAccessKey == "" {
		return nil, errors.New("found no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, " +
			"or AWS_PROFILE, or run with a role. For an SSO login, use `aws configure export-credentials`")
	}
	s.secrets.add(found.AccessKeyID, found.SecretAccessKey, found.SessionToken)
	return minio.New(endpoint.Host, &minio.Options{
		Creds: chain, Secure: endpoint.Scheme != "http", Transport: s.transport, MaxRetries: 1,
		Region: cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
	})
}

// object is an archive in an S3 bucket.
type object struct {
	client      *s3Client
	bucket, key string
	blob        *archive.Blob
}

func (s *session) newObject(base, name string, blob *archive.Blob) (*object, error) {
	bucket, prefix, _ := strings.Cut(base[len("s3://"):], "/")
	if bucket == "" || strings.ContainsAny(bucket, ":@") {
		return nil, errors.New("the destination must be s3://BUCKET/PREFIX, without credentials; " +
			"set AWS_ENDPOINT_URL for another server")
	}
	client, err := s.s3()
	return &object{client, bucket, path.Join(prefix, name), blob}, err
}

func (o *object) String() string { return "s3://" + o.bucket + "/" + o.key }

// has takes 403 for a no, which is S3's answer for a missing object to those who may not list the bucket.
func (o *object) has(ctx context.Context) (bool, error) {
	info, err := o.client.StatObject(ctx, o.bucket, o.key, minio.StatObjectOptions{})
	if status := minio.ToErrorResponse(err).StatusCode; status == http.StatusNotFound ||
		status == http.StatusForbidden {
		return false, nil
	}
	return err == nil && info.Size == o.blob.Size, err
}

// put makes one request, which S3 stores whole or not at all. Parts would have to be held in memory,
// and a kill would leave them behind.
func (o *object) put(ctx context.Context, open func() io.ReadCloser) error {
	content := open()
	defer content.Close()
	_, err := o.client.PutObject(ctx, o.bucket, o.key, content, o.blob.Size, minio.PutObjectOptions{
		ContentType: "application/zip", CacheControl: "public, max-age=31536000, immutable", DisableMultipart: true,
	})
	if status := minio.ToErrorResponse(err).StatusCode; status == http.StatusForbidden ||
		status == http.StatusUnauthorized {
		return fmt.Errorf("%w (check the AWS credentials, and that they may write here)", err)
	}
	return err
}
