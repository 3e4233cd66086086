package store

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"

	"github.com/minio/minio-go/v7"

	"github.com/fission-krm/fission-krm/internal/delivery/s3account"
	"github.com/fission-krm/fission-krm/internal/delivery/store/storeapi"
)

// Bucket is a Backend in S3, for any number of replicas.
type Bucket struct{ client *s3account.Bucket }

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
	return Bucket{account.Bucket(name, prefix)}, nil
}

// Open implements Backend.
func (b Bucket) Open(ctx context.Context, in Folder, name string) (io.ReadSeekCloser, File, error) {
	content, object, err := b.client.Open(ctx, path.Join(string(in), name))
	return content, File(object), err
}

// Put implements Backend. The content goes through a temporary file, since S3 wants its MD5 before it.
func (b Bucket) Put(ctx context.Context, in Folder, name string, content io.Reader, size int64) error {
	var saved io.ReaderAt = bytes.NewReader(nil)
	if size > 0 {
		file, err := os.CreateTemp("", "fission-krm-")
		if err != nil {
			return err
		}
		defer os.Remove(file.Name())
		defer file.Close()
		if _, err := io.Copy(file, content); err != nil {
			return err
		}
		saved = file
	}
	err := b.client.Put(ctx, s3account.Upload{Name: path.Join(string(in), name), Size: size,
		Open: func() io.ReadCloser { return io.NopCloser(io.NewSectionReader(saved, 0, size)) }})
	if errors.Is(err, s3account.ErrFull) {
		return fmt.Errorf("%w: %w", ErrFull, err)
	}
	return err
}

// Remove implements Backend.
func (b Bucket) Remove(ctx context.Context, in Folder, name string) error {
	return b.client.Remove(ctx, path.Join(string(in), name))
}

// List implements Backend.
func (b Bucket) List(ctx context.Context, in Folder) (files []File, _ error) {
	objects, err := b.client.List(ctx, string(in))
	if errors.Is(err, fs.ErrPermission) {
		return nil, storeapi.Refusal{Status: http.StatusForbidden, Message: "the store may not list its bucket, " +
			"which gc and a quota need; give its credentials s3:ListBucket"}
	}
	for _, o := range objects {
		files = append(files, File(o))
	}
	return files, err
}
