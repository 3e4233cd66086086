package store

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"

	"github.com/fission-krm/fission-krm/internal/leaf/s3account"
)

// Bucket is a Backend in S3, for any number of replicas.
type Bucket struct {
	client       *minio.Core
	name, prefix string
}

// OpenBucket takes s3://BUCKET/PREFIX, and the standard AWS settings.
func OpenBucket(url string) (Bucket, error) {
	name, prefix, err := s3account.SplitURL(url)
	if err != nil {
		return Bucket{}, err
	}
	account, err := s3account.Load(func(...string) {})
	if err != nil {
		return Bucket{}, err
	}
	transport, err := minio.DefaultTransport(account.Options.Secure)
	if err != nil {
		return Bucket{}, err
	}
	if account.Authorities != nil {
		transport.TLSClientConfig = &tls.Config{RootCAs: account.Authorities}
	}
	account.Options.Transport, account.Options.MaxRetries = transport, 3
	client, err := minio.NewCore(account.Host, &account.Options)
	return Bucket{client, name, prefix}, err
}

func (b Bucket) key(in Folder, name string) string { return path.Join(b.prefix, string(in), name) }

// Open implements Backend.
func (b Bucket) Open(ctx context.Context, in Folder, name string) (io.ReadSeekCloser, File, error) {
	object, err := b.client.Client.GetObject(ctx, b.name, b.key(in, name), minio.GetObjectOptions{})
	if err != nil {
		return nil, File{}, err
	}
	info, err := object.Stat()
	if err == nil {
		return object, File{name, info.Size, info.LastModified}, nil
	}
	if _ = object.Close(); minio.ToErrorResponse(err).StatusCode == http.StatusNotFound {
		err = fs.ErrNotExist
	}
	return nil, File{}, err
}

// Put implements Backend. It makes one request, since parts would have to be held in memory.
func (b Bucket) Put(ctx context.Context, in Folder, name string, content io.Reader, size int64) error {
	_, err := b.client.PutObject(ctx, b.name, b.key(in, name), content, size, "", "",
		minio.PutObjectOptions{DisableContentSha256: true})
	// S3 itself has no quota, and the servers that do each have a code of their own.
	if answer := minio.ToErrorResponse(err); answer.StatusCode == http.StatusInsufficientStorage ||
		strings.Contains(answer.Code, "Quota") {
		return fmt.Errorf("%w: its bucket says: %w", ErrFull, err)
	}
	return err
}

// Remove implements Backend.
func (b Bucket) Remove(ctx context.Context, in Folder, name string) error {
	return b.client.RemoveObject(ctx, b.name, b.key(in, name), minio.RemoveObjectOptions{})
}

// List implements Backend.
func (b Bucket) List(ctx context.Context, in Folder) (files []File, _ error) {
	for o := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.key(in, "") + "/"}) {
		if o.Err != nil {
			return nil, o.Err
		}
		files = append(files, File{path.Base(o.Key), o.Size, o.LastModified})
	}
	return files, ctx.Err()
}
