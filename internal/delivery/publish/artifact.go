package publish

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"

	"github.com/fission-krm/fission-krm/internal/render/archive"
	"github.com/fission-krm/fission-krm/internal/render/git"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

const (
	fluxConfigType  types.MediaType = "application/vnd.cncf.flux.config.v1+json"
	fluxContentType types.MediaType = "application/vnd.cncf.flux.content.v1.tar+gzip"
	maxArtifactSize                 = 1 << 30
)

// Artifact is a directory of manifests, for Flux's OCIRepository.
type Artifact struct {
	// Files maps slash-separated paths to content.
	Files map[string][]byte
	// Source and Revision say where it comes from, as "https://…" and "main@sha1:…". Both are optional.
	Source, Revision string
}

// ParseArtifact reads a reference like oci://REPO:TAG or oci://REPO@DIGEST.
func ParseArtifact(url string) (name.Reference, error) {
	rest, ok := strings.CutPrefix(url, "oci://")
	ref, err := name.ParseReference(rest, name.StrictValidation)
	if !ok || err != nil {
		return nil, errors.New("expected a reference like oci://registry.example.com/shop/manifests:main, " +
			"in lower case and without credentials")
	}
	return ref, nil
}

// Push stores the artifact under tag, and returns its digest. The same artifact always has the same digest.
func (a Artifact) Push(ctx context.Context, tag name.Tag, timeout time.Duration) (digest string, err error) {
	content, err := a.layer()
	if err != nil {
		return "", err
	}
	config := []byte("{}")
	annotations := map[string]string{
		"org.opencontainers.image.created":  time.Unix(0, 0).UTC().Format(time.RFC3339),
		"org.opencontainers.image.source":   a.Source,
		"org.opencontainers.image.revision": a.Revision,
	}
	m, err := json.Marshal(v1.Manifest{
		SchemaVersion: 2, MediaType: archive.ManifestMediaType, Annotations: annotations,
		Config: describe(fluxConfigType, config), Layers: []v1.Descriptor{describe(fluxContentType, content)},
	})
	if err != nil {
		return "", err
	}
	s := newSession(timeout, 5)
	err = s.retry(ctx, func() error {
		return s.push(ctx, tag, m, static.NewLayer(content, fluxContentType), static.NewLayer(config, fluxConfigType))
	})
	if err != nil {
		return "", s.secrets.scrub(fmt.Errorf("%s: %w", tag, err))
	}
	return describe("", m).Digest.String(), nil
}

func describe(mediaType types.MediaType, data []byte) v1.Descriptor {
	return v1.Descriptor{MediaType: mediaType, Size: int64(len(data)), Digest: v1.Hash{
		Algorithm: "sha256", Hex: fmt.Sprintf("%x", sha256.Sum256(data)),
	}}
}

func (a Artifact) layer() ([]byte, error) {
	var out bytes.Buffer
	compressor := gzip.NewWriter(&out) // a pinned encoder, unlike the toolchain's
	w := tar.NewWriter(compressor)
	for _, name := range slices.Sorted(maps.Keys(a.Files)) {
		header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: int64(len(a.Files[name])),
			ModTime: time.Unix(0, 0), Format: tar.FormatPAX}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(a.Files[name]); err != nil {
			return nil, err
		}
	}
	err := errors.Join(w.Close(), compressor.Close())
	return out.Bytes(), err
}

// Pull returns the files of an artifact.
func Pull(ctx context.Context, ref name.Reference) (files map[string][]byte, err error) {
	s := newSession(0, 5)
	err = s.retry(ctx, func() error {
		return s.readImage(ctx, ref.String(), func(image v1.Image) error {
			layers, err := image.Layers()
			if err != nil || len(layers) == 0 {
				return errors.Join(err, errors.New("it is not a Flux artifact"))
			}
			content, err := layers[0].Uncompressed()
			if err != nil {
				return err
			}
			defer content.Close()
			files, err = untar(content)
			return err
		})
	})
	if err != nil {
		return nil, s.secrets.scrub(fmt.Errorf("%s: %w", ref, err))
	}
	return files, nil
}

func untar(content io.Reader) (map[string][]byte, error) {
	limited := &io.LimitedReader{R: content, N: maxArtifactSize}
	files := map[string][]byte{}
	for r := tar.NewReader(limited); ; {
		header, err := r.Next()
		if err == nil && header.Typeflag == tar.TypeReg {
			files[path.Clean(header.Name)], err = io.ReadAll(r)
		}
		switch {
		case limited.N == 0:
			return nil, fmt.Errorf("it unpacks to more than %s", text.Size(maxArtifactSize))
		case errors.Is(err, io.EOF):
			_, err = io.Copy(io.Discard, limited) // the digest is verified at the end
			return files, err
		case err != nil:
			return nil, err
		}
	}
}

// DescribeOrigin asks Git for what the artifact's Source and Revision leave open.
func (a *Artifact) DescribeOrigin(ctx context.Context, repository git.Repository) {
	a.Source = cmp.Or(a.Source, repository.Origin(ctx))
	a.Source = regexp.MustCompile(`(?i)^(https?://)[^/]*@`).ReplaceAllString(a.Source, "$1") // CI puts its token there
	a.Revision = cmp.Or(a.Revision, repository.Head(ctx))
}
