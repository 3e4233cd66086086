package publish

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/fission-krm/fission-krm/internal/render/archive"
	"github.com/fission-krm/fission-krm/internal/support/atomicfile"
)

// file is an archive in a directory, from where another tool takes it, as for release assets.
type file struct {
	path string
	blob *archive.Blob
}

func newFile(dir, name string, blob *archive.Blob) file { return file{filepath.Join(dir, name), blob} }

func (f file) String() string { return f.path }

func (f file) has(context.Context) (bool, error) {
	info, err := os.Stat(f.path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && (!info.Mode().IsRegular() || info.Size() != f.blob.Size) {
		return false, nil
	}
	existing, err := os.Open(f.path)
	if err != nil {
		return false, err
	}
	defer existing.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, existing)
	return hex.EncodeToString(sum.Sum(nil)) == f.blob.SHA256, err
}

func (f file) put(_ context.Context, open func() io.ReadCloser) error {
	content := open()
	defer content.Close()
	pending, err := atomicfile.Prepare(f.path, content)
	if err != nil {
		return err
	}
	return pending.Commit()
}
