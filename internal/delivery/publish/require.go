package publish

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/fission-krm/fission-krm/internal/delivery/store/storeapi"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/archive"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/render/storeurl"
	"github.com/fission-krm/fission-krm/internal/support/parallel"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Require fails unless the archive of every generated Package can be fetched.
// Fission marks a build whose download fails as failed for good. built gives
// the sizes to expect, where they are known. Archives in the store are left to RequireStored.
func Require(ctx context.Context, objects []fission.Object, built []model.Package) error {
	return require(ctx, objects, built, func(_, described error) error {
		return fmt.Errorf("%w; run `fission-krm publish` first", described)
	})
}

func require(
	ctx context.Context, objects []fission.Object, built []model.Package, judge func(cause, described error) error,
) error {
	s := newSession(10*time.Second, 3) // Argo CD gives a plugin a minute
	sizes := map[string]int64{}
	for _, p := range built {
		if p.Blob != nil {
			sizes[p.Reference] = p.Blob.Size
		}
	}
	packages := remotePackages(objects, false)
	return parallel.Limit(4*uploads, len(packages), func(i int) error {
		remote, _ := packages[i].Remote()
		err := s.retry(ctx, func() error {
			if remote.Image != "" {
				return s.pull(ctx, remote.Image)
			}
			return s.probe(ctx, remote, sizes[remote.URL])
		})
		if err == nil {
			return nil
		}
		return judge(err, s.secrets.scrub(fmt.Errorf("%s: %s cannot be fetched: %w", packages[i], remote, err)))
	})
}

// remotePackages returns one generated Package for each remote archive: of those in a store, or of the others.
func remotePackages(objects []fission.Object, stored bool) (packages []fission.Object) {
	seen := map[fission.Remote]bool{}
	for _, o := range objects {
		remote, ok := o.Remote()
		_, _, isStored := storeurl.Parse(remote.URL)
		if ok && isStored == stored && o.Kind() == fission.Package && o.Generator() != "" && !seen[remote] {
			packages, seen[remote] = append(packages, o), true
		}
	}
	return packages
}

// RequireOthers is Require for the archives that a release cannot publish itself: those of a lock, and those that
// are made elsewhere. If one may be there although this machine cannot tell, the error ends in unsureFix.
// Without such advice, only an archive that is surely missing or wrong is an error.
func RequireOthers(ctx context.Context, objects []fission.Object, built []model.Package, unsureFix string) error {
	blobs := model.Blobs(built)
	others := slices.DeleteFunc(slices.Clone(objects), func(o fission.Object) bool {
		remote, _ := o.Remote()
		return blobs[remote.URL+remote.Image] != nil
	})
	err := require(ctx, others, nil, func(cause, described error) error {
		switch {
		case isSurelyMissing(cause):
			return fmt.Errorf("%w; publish it. For a lock, check out the commit that was promoted, "+
				"and run `fission-krm publish` for the overlay that it was promoted from", described)
		case unsureFix != "":
			return fmt.Errorf("%w; publish it, or if only the cluster can fetch it, %s", described, unsureFix)
		}
		return nil
	})
	return cmp.Or(ctx.Err(), err)
}

func isSurelyMissing(cause error) bool {
	status, _ := errors.AsType[statusError](cause)
	return status == http.StatusNotFound || status == http.StatusGone || errors.Is(cause, errOtherContent) ||
		errors.Is(cause, storeapi.ErrAbsent)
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

var errOtherContent = errors.New("the server has something else there, such as a login page")

// probe fetches the first byte of a URL, since a signed one would not allow HEAD. If the size does not
// settle that the archive is there, it fetches all of it. A size of 0 is unknown.
func (s *session) probe(ctx context.Context, remote fission.Remote, size int64) error {
	resp, err := s.get(ctx, remote.URL, "bytes=0-0")
	if err != nil {
		return err
	}
	first, _ := io.ReadAll(io.LimitReader(resp.Body, 1))
	_ = resp.Body.Close()
	got, mayBeZip := resp.ContentLength, string(first) == "P"
	if resp.StatusCode == http.StatusPartialContent {
		_, total, _ := strings.Cut(resp.Header.Get("Content-Range"), "/")
		got, _ = strconv.ParseInt(total, 10, 64)
	}
	const largerThanAPage = 1 << 20
	switch {
	case size > 0 && got > 0 && got != size:
		return fmt.Errorf("the server has %d bytes there, and the archive has %d", got, size)
	case size > 0 && got == size, got > largerThanAPage && (!mayBeZip || s.endsAsZip(ctx, remote.URL, got)):
		return nil
	case remote.SHA256 == "" && strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html"):
		return errOtherContent
	case remote.SHA256 == "":
		return nil
	}
	if resp, err = s.get(ctx, remote.URL, ""); err != nil {
		return err
	}
	defer resp.Body.Close()
	return checkSum(resp.Body, remote.SHA256)
}

// endsAsZip tells a whole zip of that size from one that is cut short, without fetching all of it.
func (s *session) endsAsZip(ctx context.Context, url string, size int64) bool {
	const endRecord = 22 // of a zip that has no comment
	resp, err := s.get(ctx, url, fmt.Sprintf("bytes=%d-%d", size-endRecord, size-1))
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	end, _ := io.ReadAll(io.LimitReader(resp.Body, endRecord))
	return resp.StatusCode == http.StatusPartialContent && bytes.HasPrefix(end, []byte("PK\x05\x06"))
}

func checkSum(content io.Reader, want string) error {
	sum := sha256.New()
	if _, err := io.Copy(sum, io.LimitReader(content, 2*source.MaxSize)); err != nil {
		return err
	}
	if !strings.EqualFold(hex.EncodeToString(sum.Sum(nil)), want) {
		return errOtherContent
	}
	return nil
}

// Download returns an archive: a zip or a raw file from a URL, or the tar of an image's files.
func Download(ctx context.Context, from fission.Remote, limit int64) (data []byte, err error) {
	s := newSession(0, 3)
	read := func(r io.ReadCloser) error {
		defer r.Close()
		data, err = io.ReadAll(io.LimitReader(r, limit+1))
		if int64(len(data)) > limit {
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
	if err := n.probe(ctx, fission.Remote{URL: n.url, SHA256: n.blob.SHA256}, n.blob.Size); err != nil {
		//nolint:errorlint // Not wrapped, so that it is not retried.
		return false, fmt.Errorf("%w, and it cannot be fetched yet: %v", errNowhere, withoutURL(err))
	}
	return true, nil
}

func (nowhere) put(context.Context, func() io.ReadCloser) error { return errNowhere }

var errNowhere = errors.New("neither delivery.url.upload nor `publish --to` says where to upload it")
