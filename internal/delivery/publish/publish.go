// Package publish uploads the archives that a render refers to, and checks
// that they can be fetched. There is one file for each kind of destination.
//
// An archive's name holds its checksum, so what is there already is skipped,
// and publishing can be repeated at any time. Archives are streamed from the
// source files. A stream ends short if its bytes are not those that were
// hashed, so a destination that knows the size never stores a wrong archive.
// No error or outcome holds a credential.
package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fission-krm/fission-krm/internal/delivery/s3account"
	"github.com/fission-krm/fission-krm/internal/render/archive"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/parallel"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// DefaultTimeout is how long a connection may make no progress.
const DefaultTimeout = time.Minute

// uploads is how many run at once.
const uploads = 4

// Options adjust publishing. The zero value is ready.
type Options struct {
	// To replaces the upload destination of URL archives: a directory, or an s3:// or https:// URL.
	To string
	// Timeout replaces DefaultTimeout. An upload that keeps moving has no limit.
	Timeout time.Duration
	// Progress, if set, is told from several goroutines how many bytes are dealt with. A total of 0 is unknown.
	Progress func(done, total int64)
	// ReachStore returns the way to the store at namespace/Service, as cluster.Client.ReachStore does.
	// Only archives for the store need it.
	ReachStore func(service string) (url string, transport http.RoundTripper, err error)
	// ReachSourceStore is the same for the stores that Copy reads.
	ReachSourceStore func(service string) (url string, transport http.RoundTripper, err error)
}

// Outcome is what became of one archive.
type Outcome struct {
	// Destination is its URL, path or image reference.
	Destination string
	Size        int64
	// Uploaded is false if it was there already.
	Uploaded bool
}

// destination is the place for one archive.
type destination interface {
	fmt.Stringer
	// has reports whether the whole archive is there.
	has(ctx context.Context) (bool, error)
	// put stores it under its name, whole or not at all.
	// If it can, it then makes sure that the archive is there.
	put(ctx context.Context, open func() io.ReadCloser) error
}

// session is what the transfers of one call share.
type session struct {
	transport http.RoundTripper
	timeout   time.Duration
	attempts  int
	secrets   secrets
	s3        func() (*s3account.Account, error)
}

func newSession(timeout time.Duration, attempts int) *session {
	s := &session{transport: newTransport(timeout, nil), timeout: timeout, attempts: attempts}
	s.s3 = sync.OnceValues(s.newS3Account)
	return s
}

// Archives uploads the remote archives that are not there yet. It returns
// the outcomes of those that succeeded, in order, even if others have failed.
func Archives(ctx context.Context, packages []model.Package, opts Options) ([]Outcome, error) {
	s := newSession(opts.Timeout, 5)
	var transfers []*transfer
	progress := &progress{report: opts.Progress}
	seen := map[string]bool{}
	for _, p := range packages {
		if p.Delivery == config.Literal {
			continue
		}
		dest, err := s.destination(p, opts)
		if err != nil {
			return nil, s.secrets.scrub(fmt.Errorf("package %s: %w", p.Name, err))
		}
		if !seen[dest.String()] {
			seen[dest.String()] = true
			transfers = append(transfers, &transfer{dest: dest, blob: p.Blob, progress: progress})
			progress.total += p.Blob.Size
		}
	}
	err := parallel.Limit(uploads, len(transfers), func(i int) error {
		t := transfers[i]
		if err := s.retry(ctx, func() error { return t.attempt(ctx) }); err != nil {
			return s.secrets.scrub(fmt.Errorf("%s: %w", t.dest, err))
		}
		return nil
	})
	var outcomes []Outcome
	for _, t := range transfers {
		if t.done {
			outcomes = append(outcomes, Outcome{Destination: t.dest.String(), Size: t.blob.Size, Uploaded: t.started})
		}
	}
	return outcomes, err
}

func (s *session) destination(p model.Package, opts Options) (destination, error) {
	switch p.Delivery {
	case config.OCI:
		return s.newImage(p)
	case config.Store:
		return s.newStored(p.Reference, p.Blob, opts)
	}
	to, name := cmp.Or(opts.To, p.Upload), path.Base(p.Reference)
	switch {
	case to == "":
		return nowhere{s, p.Reference, p.Blob}, nil
	case !text.HasScheme(to):
		return newFile(to, name, p.Blob), nil
	case strings.HasPrefix(strings.ToLower(to), "s3://"):
		return s.newObject(to, name, p.Blob)
	}
	return s.newResource(to, name, p.Blob)
}

type transfer struct {
	dest          destination
	blob          *archive.Blob
	progress      *progress
	counted       atomic.Int64
	started, done bool
}

func (t *transfer) attempt(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	there, err := t.dest.has(ctx)
	if err == nil && !there {
		t.started = true
		err = t.dest.put(ctx, func() io.ReadCloser {
			t.count(0)
			stream := t.blob.Open(ctx)
			context.AfterFunc(ctx, func() { _ = stream.Close() }) // not every client closes what it stops reading
			return &sourceReader{ReadCloser: stream, transfer: t, fail: cancel}
		})
	}
	cause := context.Cause(ctx)
	if err != nil && cause != nil {
		return permanent{cause} // the source's own error, which clients bury in theirs
	}
	t.done = err == nil
	if t.done {
		t.count(t.blob.Size)
	}
	return err
}

// count sets how many of this transfer's bytes are dealt with.
func (t *transfer) count(n int64) { t.progress.add(n - t.counted.Swap(n)) }

type sourceReader struct {
	io.ReadCloser
	transfer *transfer
	fail     context.CancelCauseFunc
	read     int64
}

func (r *sourceReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	r.read += int64(n)
	r.transfer.count(r.read)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrClosedPipe) {
		r.fail(err)
	}
	return n, err
}

type progress struct {
	done   atomic.Int64
	total  int64
	report func(done, total int64)
}

func (p *progress) add(n int64) {
	if done := p.done.Add(n); p.report != nil {
		p.report(done, p.total)
	}
}

// Write counts the bytes of a download.
func (p *progress) Write(data []byte) (int, error) {
	p.add(int64(len(data)))
	return len(data), nil
}
