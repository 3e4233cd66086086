package publish

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/fission-krm/fission-krm/internal/leaf/parallel"
	"github.com/fission-krm/fission-krm/internal/leaf/text"
	"github.com/fission-krm/fission-krm/pkg/archive"
	"github.com/fission-krm/fission-krm/pkg/fission"
	"github.com/fission-krm/fission-krm/pkg/generate"
)

// Require fails unless the archive of every generated Package can be fetched.
// Fission marks a build whose download fails as failed for good. built gives
// the sizes to expect, where they are known.
func Require(ctx context.Context, objects []fission.Object, built []generate.Package) error {
	s := newSession(10*time.Second, 3) // Argo CD gives a plugin a minute
	sizes := map[string]int64{}
	for _, p := range built {
		if p.Blob != nil {
			sizes[p.Reference] = p.Blob.Size
		}
	}
	var packages []fission.Object
	seen := map[fission.Remote]bool{}
	for _, o := range objects {
		if remote, ok := o.Remote(); ok && o.Kind() == fission.Package && o.Generator() != "" && !seen[remote] {
			packages, seen[remote] = append(packages, o), true
		}
	}
	return parallel.Limit(4*uploads, len(packages), func(i int) error {
		remote, _ := packages[i].Remote()
		err := s.retry(ctx, func() error {
			if remote.Image != "" {
				return s.pull(ctx, remote.Image)
			}
			return s.probe(ctx, remote.URL, sizes[remote.URL])
		})
		if err != nil {
			return s.secrets.scrub(fmt.Errorf("%s: %s cannot be fetched: %w; run `fission-krm publish` first",
				packages[i], remote, err))
		}
		return nil
	})
}

func (s *session) pull(ctx context.Context, image string) error {
	ref, err := name.ParseReference(image)
	if err != nil {
		return err
	}
	found, err := s.holds(ctx, ref, "")
	if err == nil && !found {
		return statusError(http.StatusNotFound)
	}
	return err
}

// get asks for a URL as Fission does: without credentials.
func (s *session) get(ctx context.Context, url, byteRange string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	if byteRange != "" {
		req.Header.Set("Range", byteRange)
	}
	resp, err := (&http.Client{Transport: s.transport}).Do(req)
	if err != nil || resp.StatusCode/100 == 2 {
		return resp, err
	}
	_ = resp.Body.Close()
	if resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden {
		return nil, fmt.Errorf("%w (Fission downloads without credentials)", statusError(resp.StatusCode))
	}
	return nil, statusError(resp.StatusCode)
}

// probe fetches the first byte of a URL. A signed URL would not allow HEAD. A size of 0 is unknown.
func (s *session) probe(ctx context.Context, url string, size int64) error {
	resp, err := s.get(ctx, url, "bytes=0-0")
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	got := resp.ContentLength
	if resp.StatusCode == http.StatusPartialContent {
		_, total, _ := strings.Cut(resp.Header.Get("Content-Range"), "/")
		got, _ = strconv.ParseInt(total, 10, 64)
	}
	if size > 0 && got > 0 && got != size {
		return fmt.Errorf("the server has %d bytes there, and the archive has %d", got, size)
	}
	return nil
}

// Download returns an archive: a zip or a raw file from a URL, or the tar of an image's files.
func Download(ctx context.Context, from fission.Remote, limit int64) (data []byte, err error) {
	s := newSession(0, 3)
	read := func(r io.ReadCloser) error {
		defer r.Close()
		if data, err = io.ReadAll(io.LimitReader(r, limit+1)); int64(len(data)) > limit {
			return fmt.Errorf("it is over %s", text.Size(limit))
		}
		return err
	}
	err = s.retry(ctx, func() error {
		if from.Image != "" {
			return s.readImage(ctx, from.Image, func(image v1.Image) error { return read(mutate.Extract(image)) })
		}
		resp, err := s.get(ctx, from.URL, "") //nolint:bodyclose // read closes it.
		if err != nil {
			return err
		}
		return read(resp.Body)
	})
	if err == nil && from.SHA256 != "" && fmt.Sprintf("%x", sha256.Sum256(data)) != from.SHA256 {
		err = errors.New("its checksum is wrong")
	}
	return data, s.secrets.scrub(err)
}

// nowhere is an archive with no upload destination. That is fine if another tool has published it.
type nowhere struct {
	*session
	url  string
	blob *archive.Blob
}

func (n nowhere) String() string { return n.url }

func (n nowhere) has(ctx context.Context) (bool, error) {
	if err := n.probe(ctx, n.url, n.blob.Size); err != nil {
		//nolint:errorlint // Not wrapped, so that it is not retried.
		return false, fmt.Errorf("%w, and it cannot be fetched yet: %v", errNowhere, withoutURL(err))
	}
	return true, nil
}

func (nowhere) put(context.Context, func() io.ReadCloser) error { return errNowhere }

var errNowhere = errors.New("neither delivery.url.upload nor `publish --to` says where to upload it")
