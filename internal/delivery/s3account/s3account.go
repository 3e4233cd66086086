// Package s3account gives the S3 client the settings that AWS's own tools would use.
package s3account

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const timeout = time.Minute

// Account is an endpoint, and how to call it. Options has no transport.
type Account struct {
	Host    string
	Options minio.Options
	// Authorities are those of AWS_CA_BUNDLE, if it is set.
	Authorities *x509.CertPool
}

// Load reads the settings. sawSecrets is told of every credential that comes into use.
func Load(sawSecrets func(...string)) (*Account, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	settings, err := awsconfig.LoadDefaultConfig(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the AWS settings: %w", err)
	}
	endpoint, err := url.Parse(cmp.Or(s3Endpoint(ctx, settings), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Host == "" || endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("AWS_ENDPOINT_URL must be like https://s3.example.com, without credentials or a path")
	}
	provider := awsCredentials{settings.Credentials, sawSecrets}
	if _, err := provider.Retrieve(); err != nil {
		return nil, fmt.Errorf("found no AWS credentials (%w); set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "+
			"or AWS_PROFILE, or run with a role", err)
	}
	account := &Account{Host: endpoint.Host, Options: minio.Options{
		Creds: credentials.New(provider), Secure: endpoint.Scheme != "http", Region: settings.Region,
	}}
	if client, ok := settings.HTTPClient.(*awshttp.BuildableClient); ok {
		account.Authorities = client.GetTransport().TLSClientConfig.RootCAs
	}
	return account, nil
}

// SplitURL returns the parts of s3://BUCKET/PREFIX.
func SplitURL(url string) (bucket, prefix string, err error) {
	scheme, rest, _ := strings.Cut(url, "://")
	bucket, prefix, _ = strings.Cut(rest, "/")
	if !strings.EqualFold(scheme, "s3") || bucket == "" || strings.ContainsAny(bucket, ":@") {
		return "", "", errors.New("the destination must be s3://BUCKET/PREFIX, without credentials; " +
			"set AWS_ENDPOINT_URL for another server")
	}
	return bucket, prefix, nil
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
	provider   aws.CredentialsProvider
	sawSecrets func(...string)
}

func (awsCredentials) IsExpired() bool { return true }

func (c awsCredentials) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	return c.Retrieve()
}

func (c awsCredentials) Retrieve() (credentials.Value, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	found, err := c.provider.Retrieve(ctx)
	c.sawSecrets(found.AccessKeyID, found.SecretAccessKey, found.SessionToken)
	return credentials.Value{
		AccessKeyID: found.AccessKeyID, SecretAccessKey: found.SecretAccessKey, SessionToken: found.SessionToken,
		SignerType: credentials.SignatureV4,
	}, err
}
