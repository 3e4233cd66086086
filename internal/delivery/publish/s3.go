package publish

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/fission-krm/fission-krm/internal/delivery/s3account"
	"github.com/fission-krm/fission-krm/internal/render/archive"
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
	bucket *s3account.Bucket
	name   string
	blob   *archive.Blob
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
	return &object{account.Bucket(bucket, prefix), name, blob}, nil
}

func (o *object) String() string { return o.bucket.URL(o.name) }

func (o *object) has(ctx context.Context) (bool, error) {
	size, err := o.size(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && size == o.blob.Size, err
}

func (o *object) size(ctx context.Context) (int64, error) {
	content, found, err := o.bucket.Open(ctx, o.name)
	if err != nil {
		return 0, err
	}
	return found.Size, content.Close()
}

func (o *object) put(ctx context.Context, open func() io.ReadCloser) error {
	err := o.bucket.Put(ctx, s3account.Upload{Name: o.name, Size: o.blob.Size, Open: open, SHA256: o.blob.SHA256,
		ContentType: "application/zip", CacheControl: "public, max-age=31536000, immutable"})
	if err != nil {
		return err
	}
	size, err := o.size(ctx)
	isMissing := errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) // some may only write
	if isMissing || err == nil && size != o.blob.Size {
		return errors.New("the upload was accepted, and the archive is not there; check AWS_ENDPOINT_URL")
	}
	return nil
}
