package s3account

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"
)

// Bucket is the one S3 client, for publishing and for the store. It is safe for concurrent use.
type Bucket struct {
	account      *Account
	name, prefix string

	mu     sync.Mutex
	client *minio.Core
	region string
}

// Bucket returns the client for s3://BUCKET/PREFIX. It sends no request.
func (a *Account) Bucket(name, prefix string) *Bucket {
	return &Bucket{account: a, name: name, prefix: prefix, region: a.Options.Region}
}

// URL returns where an object is.
func (b *Bucket) URL(name string) string { return "s3://" + b.name + "/" + b.key(name) }

func (b *Bucket) key(name string) string { return path.Join(b.prefix, name) }

// call goes to the bucket's own region, once S3 has named it.
func (b *Bucket) call(request func(*minio.Core) error) error {
	client, region, err := b.connect("")
	if err != nil {
		return err
	}
	err = request(client)
	named := minio.ToErrorResponse(err).Region
	if named != "" && named != region {
		client, _, err = b.connect(named)
		if err == nil {
			err = request(client)
		}
	}
	return err
}

// connect returns the client for a region, or for the last one if none is given.
func (b *Bucket) connect(region string) (_ *minio.Core, _ string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	region = cmp.Or(region, b.region)
	if b.client == nil || region != b.region {
		options := b.account.Options
		options.Region, b.region = region, region
		b.client, err = minio.NewCore(b.account.Host, &options)
	}
	return b.client, region, err
}

// Object describes an object. Its name is the last part of its key.
type Object struct {
	Name     string
	Size     int64
	Modified time.Time
}

// Open fails with fs.ErrNotExist for an object that is not there. To those who may not list a bucket, S3 answers 403
// for such an object, and that error is fs.ErrPermission too.
func (b *Bucket) Open(ctx context.Context, name string) (content io.ReadSeekCloser, found Object, _ error) {
	err := b.call(func(client *minio.Core) error {
		object, err := client.Client.GetObject(ctx, b.name, b.key(name), minio.GetObjectOptions{})
		if err != nil {
			return err
		}
		info, err := object.Stat()
		if err != nil {
			_ = object.Close()
			return err
		}
		content, found = object, Object{path.Base(name), info.Size, info.LastModified}
		return nil
	})
	switch minio.ToErrorResponse(err).StatusCode {
	case http.StatusNotFound:
		err = fs.ErrNotExist
	case http.StatusForbidden:
		err = fmt.Errorf("%w, or %w", fs.ErrNotExist, fs.ErrPermission)
	}
	return content, found, err
}

// Upload is an object to store.
type Upload struct {
	Name string
	Size int64
	// Open is called more than once. SHA256, in hex, may be empty.
	Open   func() io.ReadCloser
	SHA256 string
	// ContentType and CacheControl are for a bucket that serves its objects itself.
	ContentType, CacheControl string
}

// ErrFull means that the bucket has no room. S3 itself has no quota, but other servers do.
var ErrFull = errors.New("the bucket is full")

// Put makes one request, which S3 stores whole or not at all. Parts would have to be held in memory,
// and a kill would leave them behind.
func (b *Bucket) Put(ctx context.Context, u Upload) error {
	sum, first := md5.New(), u.Open() // A bucket with Object Lock demands it.
	_, err := io.Copy(sum, first)
	_ = first.Close()
	if err != nil {
		return err
	}
	err = b.call(func(client *minio.Core) error {
		content := u.Open()
		defer content.Close()
		_, err := client.PutObject(ctx, b.name, b.key(u.Name), content, u.Size,
			base64.StdEncoding.EncodeToString(sum.Sum(nil)), u.SHA256,
			minio.PutObjectOptions{ContentType: u.ContentType, CacheControl: u.CacheControl,
				DisableContentSha256: true})
		return err
	})
	answer := minio.ToErrorResponse(err)
	switch {
	case answer.StatusCode == http.StatusInsufficientStorage || strings.Contains(answer.Code, "Quota"):
		return fmt.Errorf("%w: %w", ErrFull, err)
	case answer.StatusCode == http.StatusForbidden || answer.StatusCode == http.StatusUnauthorized:
		return fmt.Errorf("%w (check the AWS credentials, and that they may write here)", err)
	}
	return err
}

// Remove succeeds for an object that is not there.
func (b *Bucket) Remove(ctx context.Context, name string) error {
	return b.call(func(client *minio.Core) error {
		return client.RemoveObject(ctx, b.name, b.key(name), minio.RemoveObjectOptions{})
	})
}

// List returns the objects in a folder. It fails with fs.ErrPermission without the right to.
func (b *Bucket) List(ctx context.Context, folder string) (objects []Object, _ error) {
	err := b.call(func(client *minio.Core) error {
		objects = nil
		for o := range client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.key(folder) + "/"}) {
			if o.Err != nil {
				return o.Err
			}
			objects = append(objects, Object{path.Base(o.Key), o.Size, o.LastModified})
		}
		return ctx.Err()
	})
	if minio.ToErrorResponse(err).StatusCode == http.StatusForbidden {
		err = fmt.Errorf("%w: %w", fs.ErrPermission, err)
	}
	return objects, err
}
