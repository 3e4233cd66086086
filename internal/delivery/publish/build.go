package publish

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/klauspost/compress/zip"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/archive"
)

// SaveBuild downloads what Fission has built, and fails unless that has its checksum. A URL is asked through storage.
// The files of an image, which must be named by its digest, become a zip.
func SaveBuild(ctx context.Context, file string, from fission.Remote, storage http.RoundTripper, opts Options) error {
	s := newSession(opts.Timeout, 3)
	if from.Image == "" {
		s.transport = faults{storage}
	}
	attempt := func(ctx context.Context, progressed func()) error {
		watchers := io.MultiWriter(onWrite(progressed), &progress{report: opts.Progress})
		return s.download(ctx, from, opts, func(content io.ReadCloser, err error) error {
			if err != nil {
				return err
			}
			defer content.Close()
			return saveAs(file)(io.NopCloser(io.TeeReader(content, watchers)), nil)
		})
	}
	err := s.retry(ctx, func() error { return callPatiently(ctx, cmp.Or(opts.Timeout, DefaultTimeout), attempt) })
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the download was cut off, each time that it was tried; run this again")
	case err != nil:
		return s.secrets.scrub(err)
	case from.Image != "": // the registry's client has checked the digests
		return layerToZip(file)
	}
	blob, err := archive.FileBlob(file)
	if err == nil && blob.SHA256 != from.SHA256 {
		return fmt.Errorf("what came has the checksum %.10s, and not %.10s; if that stays so, Fission's storage is "+
			"damaged, so deploy the function with another `rebuild`", blob.SHA256, from.SHA256)
	}
	return err
}

// layerToZip replaces a file that holds an image's layer.
func layerToZip(file string) error {
	layer, err := tarball.LayerFromFile(file)
	if err != nil {
		return err
	}
	out, err := os.Create(file + ".zip")
	if err != nil {
		return err
	}
	if err := errors.Join(writeZip(out, layer), out.Close()); err != nil {
		return err
	}
	return os.Rename(out.Name(), file)
}

func writeZip(out io.Writer, layer v1.Layer) error {
	content, err := layer.Uncompressed()
	if err != nil {
		return err
	}
	defer content.Close()
	for members, w := tar.NewReader(content), zip.NewWriter(out); ; {
		member, err := members.Next()
		if errors.Is(err, io.EOF) {
			return w.Close()
		} else if err != nil {
			return err
		}
		header := &zip.FileHeader{Name: path.Clean(member.Name)}
		header.SetMode(member.FileInfo().Mode())
		if member.Typeflag == tar.TypeDir {
			header.Name += "/"
		} else if member.Typeflag != tar.TypeReg {
			return fmt.Errorf("%s in it is a link or special file, which Fission refuses in a zip; have the build "+
				"remove it", member.Name)
		}
		entry, err := w.CreateHeader(header)
		if err == nil {
			_, err = io.Copy(entry, members) //nolint:gosec // The guard bounds the size of what ships.
		}
		if err != nil {
			return err
		}
	}
}
