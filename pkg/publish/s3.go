package publish

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/fission-krm/fission-krm/pkg/archive"
)

// s3Account is the settings that AWS's own tools would use.
type s3Account struct {
	endpoint *url.URL
	options  minio.Options
}

func (s *session) newS3Account() (*s3Account, error) {
	ctx, cancel := context.WithTimeout(context.Background(), DefaultTimeout)
	defer cancel()
	settings, err := awsconfig.LoadDefaultConfig(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the AWS settings: %w", err)
	}
	endpoint, err := url.Parse(cmp.Or(s3Endpoint(ctx, settings), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Host == "" || endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("AWS_ENDPOINT_URL must be like https://s3.example.com, without credentials or a path")
	}
	provider := awsCredentials{settings.Credentials, &s.secrets}
	if _, err := provider.Retrieve(); err != nil {
		return nil, fmt.Errorf("found no AWS credentials (%w); set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "+
			"or AWS_PROFILE, or run with a role", err)
	}
	transport := s.transport
	if client, ok := settings.HTTPClient.(*awshttp.BuildableClient); ok { // it has the authorities of AWS_CA_BUNDLE
		transport = newTransport(s.timeout, client.GetTransport().TLSClientConfig.RootCAs)
	}
	return &s3Account{endpoint, minio.Options{
		Creds: credentials.New(provider), Secure: endpoint.Scheme != "http", Transport: transport, MaxRetries: 1,
		Region: settings.Region,
	}}, nil
}

// s3Endpoint prefers an endpoint that is set for S3 alone.
func s3Endpoint(ctx context.Context, settings aws.Config) string {
	type perService interface {
		GetServiceBaseEndpoint(ctx context.Context, service string) (string, bool, error)
	}
	if general := os.Getenv("AWS_ENDPOINT_URL"); general != "" { // any variable outranks the profile
		return cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), general)
	}
	for _, source := range settings.ConfigSources {
		if source, ok := source.(perService); ok {
			if endpoint, found, _ := source.GetServiceBaseEndpoint(ctx, "S3"); found {
				return endpoint
			}
		}
	}
	return aws.ToString(settings.BaseEndpoint)
}

// awsCredentials hands those of AWS's library, which caches and renews them, to the S3 client.
type awsCredentials struct {
	provider aws.CredentialsProvider
	secrets  *secrets
}

func (awsCredentials) IsExpired() bool { return true }

func (c awsCredentials) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	return c.Retrieve()
}

func (c awsCredentials) Retrieve() (credentials.Value, error) {
	ctx, cancel := context.WithTimeout(context.Background(), DefaultTimeout)
	defer cancel()
	found, err := c.provider.Retrieve(ctx)
	c.secrets.add(found.AccessKeyID, found.SecretAccessKey, found.SessionToken)
	return credentials.Value{
		AccessKeyID: found.AccessKeyID, SecretAccessKey: found.SecretAccessKey, SessionToken: found.SessionToken,
		SignerType: credentials.SignatureV4,
	}, err
}

// object is an archive in an S3 bucket.
type object struct {
	account             *s3Account
	region, bucket, key string
	blob                *archive.Blob
}

func (s *session) newObject(base, name string, blob *archive.Blob) (*object, error) {
	bucket, prefix, _ := strings.Cut(base[len("s3://"):], "/")
	if bucket == "" || strings.ContainsAny(bucket, ":@") {
		return nil, errors.New("the destination must be s3://BUCKET/PREFIX, without credentials; " +
			"set AWS_ENDPOINT_URL for another server")
	}
	account, err := s.s3()
	if err != nil {
		return nil, err
	}
	return &object{account, account.options.Region, bucket, path.Join(prefix, name), blob}, nil
}

// call goes to the bucket's own region, once S3 has named it.
func (o *object) call(request func(*minio.Core) error) error {
	for redirected := false; ; redirected = true {
		options := o.account.options
		options.Region = o.region
		client, err := minio.NewCore(o.account.endpoint.Host, &options)
		if err == nil {
			err = request(client)
		}
		region := minio.ToErrorResponse(err).Region
		if redirected || region == "" || region == o.region {
			return err
		}
		o.region = region
	}
}

func (o *object) String() string { return "s3://" + o.bucket + "/" + o.key }

// has takes 403 for a no, which is S3's answer for a missing object to those who may not list the bucket.
func (o *object) has(ctx context.Context) (bool, error) {
	size, status, err := o.stat(ctx)
	if status == http.StatusNotFound || status == http.StatusForbidden {
		return false, nil
	}
	return err == nil && size == o.blob.Size, err
}

func (o *object) stat(ctx context.Context) (size int64, status int, err error) {
	err = o.call(func(client *minio.Core) error {
		info, err := client.StatObject(ctx, o.bucket, o.key, minio.StatObjectOptions{})
		size = info.Size
		return err
	})
	return size, minio.ToErrorResponse(err).StatusCode, err
}

// put makes one request, which S3 stores whole or not at all. Parts would have to be held in memory,
// and a kill would leave them behind.
func (o *object) put(ctx context.Context, open func() io.ReadCloser) error {
	sum := md5.New() // A bucket with Object Lock demands it.
	if _, err := io.Copy(sum, open()); err != nil {
		return err
	}
	err := o.call(func(client *minio.Core) error {
		content := open()
		defer content.Close()
		_, err := client.PutObject(ctx, o.bucket, o.key, content, o.blob.Size,
			base64.StdEncoding.EncodeToString(sum.Sum(nil)), o.blob.SHA256,
			minio.PutObjectOptions{ContentType: "application/zip", CacheControl: "public, max-age=31536000, immutable",
				DisableContentSha256: true})
		return err
	})
	if status := minio.ToErrorResponse(err).StatusCode; status == http.StatusForbidden ||
		status == http.StatusUnauthorized {
		return fmt.Errorf("%w (check the AWS credentials, and that they may write here)", err)
	} else if err != nil {
		return err
	}
	if size, status, err := o.stat(ctx); status == http.StatusNotFound || err == nil && size != o.blob.Size {
		return errors.New("the upload was accepted, and the archive is not there; check AWS_ENDPOINT_URL")
	}
	return nil
}
