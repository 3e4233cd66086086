package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/fission-krm/fission-krm/internal/render/archive"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
)

// image is an archive in a registry. It gets a tag, since registries collect manifests that have none.
type image struct {
	*session
	*archive.Image
	tag name.Tag
}

func (s *session) newImage(p model.Package) (*image, error) {
	repository, digest, _ := strings.Cut(p.Reference, "@sha256:")
	tag, err := name.NewTag(repository + ":" + p.Name + "-" + digest[:16])
	return &image{s, archive.NewImage(p.Blob), tag}, err
}

func (i *image) String() string { return i.tag.String() }

// has takes a refusal for a no, which is what some registries answer for a repository or tag that is missing.
func (i *image) has(ctx context.Context) (bool, error) {
	found, err := i.holds(ctx, i.tag, i.Digest())
	if isRefusal(err) {
		return false, nil
	}
	return found, err
}

func isRefusal(err error) bool {
	status, _ := errors.AsType[statusError](err)
	return status == http.StatusUnauthorized || status == http.StatusForbidden
}

func (i *image) put(ctx context.Context, open func() io.ReadCloser) error {
	layer, err := partial.CompressedToLayer(streamedLayer{i.Layer, open})
	if err != nil {
		return err
	}
	pushErr := i.push(ctx, i.tag, i.Manifest, layer, static.NewLayer(i.Config, types.OCIConfigJSON))
	// Packages name the digest. A registry with immutable tags refuses a push that another has just made.
	found, err := i.holds(ctx, i.tag.Context().Digest(i.Digest()), "")
	switch {
	case found:
		return nil
	case pushErr != nil || isRefusal(err):
		return pushErr
	}
	return cmp.Or(err, fmt.Errorf("the push was accepted, and the registry does not have %s; "+
		"use one that stores manifests as they are", i.Digest()))
}

// streamedLayer gives the registry client our bytes. Its own layers would compress them with the toolchain's gzip.
type streamedLayer struct {
	blob *archive.Blob
	open func() io.ReadCloser
}

func (l streamedLayer) Digest() (v1.Hash, error)           { return v1.NewHash("sha256:" + l.blob.SHA256) }
func (l streamedLayer) Compressed() (io.ReadCloser, error) { return l.open(), nil }
func (l streamedLayer) Size() (int64, error)               { return l.blob.Size, nil }
func (streamedLayer) MediaType() (types.MediaType, error)  { return types.OCIUncompressedLayer, nil }

// manifest is the bytes of an OCI image manifest.
type manifest []byte

func (m manifest) RawManifest() ([]byte, error)      { return m, nil }
func (manifest) MediaType() (types.MediaType, error) { return archive.ManifestMediaType, nil }

// registry calls a registry with Docker's credentials, and leaves retries to us.
func (s *session) registry(ctx context.Context, repository name.Repository, call func(...remote.Option) error) error {
	auth, err := authn.Resolve(ctx, authn.DefaultKeychain, repository)
	if err != nil {
		return fmt.Errorf("reading Docker's credentials for %s: %w", repository.RegistryStr(), err)
	}
	if c, err := authn.Authorization(ctx, auth); err == nil {
		s.secrets.add(c.Password, c.Auth, c.IdentityToken, c.RegistryToken)
	}
	err = call(remote.WithContext(ctx), remote.WithAuth(auth), remote.WithTransport(s.transport),
		remote.WithRetryBackoff(remote.Backoff{Steps: 1}), remote.WithRetryPredicate(func(error) bool { return false }))
	status := registryStatus(err)
	if status == http.StatusUnauthorized || status == http.StatusForbidden {
		return fmt.Errorf("%w; run `docker login %s`, or set DOCKER_CONFIG to a directory with its credentials",
			statusError(status), repository.RegistryStr())
	}
	return err
}

func registryStatus(err error) int {
	if answer, ok := errors.AsType[*transport.Error](err); ok {
		return answer.StatusCode
	}
	return 0
}

// holds reports whether ref exists and, unless digest is empty, has that digest.
func (s *session) holds(ctx context.Context, ref name.Reference, digest string) (found bool, err error) {
	err = s.registry(ctx, ref.Context(), func(options ...remote.Option) error {
		descriptor, err := remote.Get(ref, options...) // which hashes the manifest, where HEAD would trust a header
		if registryStatus(err) == http.StatusNotFound {
			return nil
		}
		found = err == nil && (digest == "" || descriptor.Digest.String() == digest)
		return err
	})
	return found, err
}

func (s *session) readImage(ctx context.Context, reference string, read func(v1.Image) error) error {
	ref, err := name.ParseReference(reference)
	if err != nil {
		return err
	}
	return s.registry(ctx, ref.Context(), func(options ...remote.Option) error {
		image, err := remote.Image(ref, options...)
		if err != nil {
			return err
		}
		return read(image)
	})
}

// push writes the manifest last, so that the tag never leads to half an image.
func (s *session) push(ctx context.Context, tag name.Tag, m manifest, blobs ...v1.Layer) error {
	return s.registry(ctx, tag.Context(), func(options ...remote.Option) error {
		pusher, err := remote.NewPusher(options...)
		for _, blob := range blobs {
			if err == nil {
				err = pusher.Upload(ctx, tag.Context(), blob)
			}
		}
		if err != nil {
			return err
		}
		return pusher.Put(ctx, tag, m)
	})
}
