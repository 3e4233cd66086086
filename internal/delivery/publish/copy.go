package publish

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/archive"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/render/storeurl"
	"github.com/fission-krm/fission-krm/internal/support/atomicfile"
	"github.com/fission-krm/fission-krm/internal/support/parallel"
)

// Copy puts the archives of a promotion in their new places. Those that are only published go through a temporary file.
func Copy(ctx context.Context, copies []model.Copy, opts Options) (_ []Outcome, err error) {
	dir, err := os.MkdirTemp("", "fission-krm-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	s, packages, reading := newSession(opts.Timeout, 3), make([]model.Package, len(copies)), opts
	reading.ReachStore = opts.ReachSourceStore
	err = parallel.Limit(uploads, len(copies), func(i int) error {
		packages[i] = copies[i].To
		if packages[i].Archive != nil || s.isStored(ctx, packages[i], opts) {
			return nil
		}
		blob, err := s.downloadTo(ctx, filepath.Join(dir, strconv.Itoa(i)), copies[i].From, reading)
		packages[i].Archive = (&archive.Archive{Blob: blob})
		if err != nil {
			return s.secrets.scrub(fmt.Errorf("package %s: %s cannot be fetched: %w; publish the overlay that it "+
				"comes from, at the commit that was promoted", packages[i].Name, copies[i].From, err))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return Archives(ctx, slices.DeleteFunc(packages, func(p model.Package) bool { return p.Archive == nil }), opts)
}

// isStored reports whether an archive is for a store that surely has it. Uploading reports what is wrong otherwise.
func (s *session) isStored(ctx context.Context, p model.Package, opts Options) bool {
	if p.Delivery != config.Store {
		return false
	}
	a, err := s.newStored(p.Reference, nil, opts)
	if err != nil {
		return false
	}
	isThere, _ := a.has(ctx)
	return isThere
}

// saveAs returns what writes a download to a file, whole or not at all.
func saveAs(path string) func(io.ReadCloser, error) error {
	return func(content io.ReadCloser, err error) error {
		if err != nil {
			return err
		}
		defer content.Close()
		pending, err := atomicfile.Prepare(path, io.LimitReader(content, 2*source.MaxSize))
		if err != nil {
			return err
		}
		return pending.Commit()
	}
}

func (s *session) downloadTo(
	ctx context.Context, path string, from fission.Remote, opts Options,
) (*archive.Blob, error) {
	if err := s.retry(ctx, func() error { return s.download(ctx, from, opts, saveAs(path)) }); err != nil {
		return nil, err
	}
	blob, err := archive.FileBlob(path)
	switch {
	case err != nil:
		return nil, err
	case from.Image == "" && blob.SHA256 != from.SHA256,
		from.Image != "" && !strings.HasSuffix(from.Image, "@"+archive.NewImage(blob).Digest()):
		return nil, errOtherContent
	}
	return blob, nil
}

// download hands save a zip, or the one layer of an image of ours.
func (s *session) download(
	ctx context.Context, from fission.Remote, opts Options, save func(io.ReadCloser, error) error,
) error {
	if _, _, isStored := storeurl.Parse(from.URL); isStored {
		a, err := s.newStored(from.URL, nil, opts)
		if err != nil {
			return err
		}
		return a.call(ctx, func(ctx context.Context, progress func()) error {
			content, err := a.client.Open(ctx, a.sum)
			if err != nil {
				return err
			}
			defer content.Close()
			return save(io.NopCloser(io.TeeReader(content, onWrite(progress))), nil)
		})
	}
	if from.Image == "" {
		response, err := s.get(ctx, from.URL, "") //nolint:bodyclose // save closes it.
		if err != nil {
			return err
		}
		return save(response.Body, nil)
	}
	return s.readImage(ctx, from.Image, func(image v1.Image) error {
		layers, err := image.Layers()
		if err != nil || len(layers) != 1 {
			return errors.Join(err, errOtherContent)
		}
		return save(layers[0].Compressed())
	})
}

// Probe says whether a Package's remote archive is surely missing or wrong. An error that leaves this open
// comes with false, since the cluster may reach a server that this machine cannot.
func Probe(ctx context.Context, from fission.Remote, opts Options) (isMissing bool, err error) {
	s := newSession(opts.Timeout, 2)
	err = s.retry(ctx, func() error {
		if _, _, isStored := storeurl.Parse(from.URL); isStored {
			return s.download(ctx, from, opts, func(io.ReadCloser, error) error { return nil })
		}
		if from.Image != "" {
			return s.pull(ctx, from.Image)
		}
		return s.probe(ctx, from, 0)
	})
	return isSurelyMissing(err), s.secrets.scrub(withoutURL(err))
}
