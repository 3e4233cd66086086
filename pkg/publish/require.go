package publish

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/fission-krm/fission-krm/internal/parallel"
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
			return s.download(ctx, remote.URL, sizes[remote.URL])
		})
		if err != nil {
			shown, _, _ := strings.Cut(remote.URL+remote.Image, "?") // a query may be a signature
			return s.secrets.scrub(fmt.Errorf("%s: %s cannot be fetched: %w; run `fission-krm publish` first", packages[i], shown, err))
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

// download starts to fetch a URL as Fission would: a GET without credentials. A size of 0 is unknown.
func (s *session) download(ctx context.Context, url string, size int64) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	req.Header.Set("Range", "bytes=0-0")
	resp, err := (&http.Client{Transport: s.transport}).Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	got := resp.ContentLength
	if resp.StatusCode == http.StatusPartialContent {
		_, total, _ := strings.Cut(resp.Header.Get("Content-Range"), "/")
		got, _ = strconv.ParseInt(total, 10, 64)
	}
	switch {
	case resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden:
		return fmt.Errorf("%w (Fission downloads without credentials)", statusError(resp.StatusCode))
	case resp.StatusCode/100 != 2:
		return statusError(resp.StatusCode)
	case size > 0 && got > 0 && got != size:
		return fmt.Errorf("the server has %d bytes there, and the archive has %d", got, size)
	}
	return nil
}

// nowhere is an archive with no upload destination. That is fine if another tool has published it.
type nowhere struct {
	*session
	url  string
	blob *archive.Blob
}

func (n nowhere) String() string { return n.url }

func (n nowhere) has(ctx context.Context) (bool, error) {
	if err := n.download(ctx, n.url, n.blob.Size); err != nil {
		return false, fmt.Errorf("%w, and it cannot be fetched yet: %v", errNowhere, withoutURL(err)) //nolint:errorlint // Not wrapped, so that it is not retried.
	}
	return true, nil
}

func (nowhere) put(context.Context, func() io.ReadCloser) error { return errNowhere }

var errNowhere = errors.New("neither delivery.url.upload nor `publish --to` says where to upload it")
