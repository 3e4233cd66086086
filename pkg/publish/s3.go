package publish

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"

	"github.com/minio/minio-go/v7"

	"github.com/fission-krm/fission-krm/internal/leaf/s3account"
	"github.com/fission-krm/fission-krm/pkg/archive"
)

func (s *session) newS3Account() (*s3account.Account, error) {
	account, err := s3account.Load(s.secrets.add)
	if err != nil {
		return nil, err
	}
	account.Options.Transport, account.Options.MaxRetries = newTransport(s.timeout, account.Authorities), 1
	return account, nil
}

// object is an archive in an S3 bucket.
type object struct {
	account             *s3account.Account
	region, bucket, key string
	blob                *archive.Blob
}

func (s *session) newObject(base, name string, blob *archive.Blob) (*object, error) {
	bucket, prefix, err := s3account.SplitURL(base)
	if err != nil {
		return nil, err
	}
	account, err := s.s3()
	if err != nil {
		return nil, err
	}
	return &object{account, account.Options.Region, bucket, path.Join(prefix, name), blob}, nil
}

// call goes to the bucket's own region, once S3 has named it.
func (o *object) call(request func(*minio.Core) error) error {
	for redirected := false; ; redirected = true {
		options := o.account.Options
		options.Region = o.region
		client, err := minio.NewCore(o.account.Host, &options)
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
