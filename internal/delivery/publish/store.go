package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/fission-krm/fission-krm/internal/delivery/store/storeapi"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/archive"
	"github.com/fission-krm/fission-krm/internal/render/storeurl"
	"github.com/fission-krm/fission-krm/internal/support/parallel"
)

// stored is an archive in the store.
type stored struct {
	client  storeapi.Client
	service storeurl.Service
	sum     string
	blob    *archive.Blob
	timeout time.Duration
}

func (s *session) newStored(url string, blob *archive.Blob, opts Options) (stored, error) {
	service, sum, _ := storeurl.Parse(url)
	if opts.ReachStore == nil {
		return stored{}, errors.New("its archive is for the store; set Options.ReachStore")
	}
	base, transport, err := opts.ReachStore(string(service))
	return stored{
		storeapi.Client{Base: base, Transport: transport}, service, sum, blob, cmp.Or(s.timeout, DefaultTimeout),
	}, err
}

// String leaves out most of the hash, which is all that a Pod needs to read the archive.
func (s stored) String() string { return fmt.Sprintf("store %s, archive %.16s", s.service, s.sum) }

func (s stored) call(ctx context.Context, request func(ctx context.Context, progress func()) error) error {
	return callPatiently(ctx, s.timeout, request)
}

// callPatiently gives up when request has not reported progress for the timeout, and marks the faults that may pass.
func callPatiently(
	ctx context.Context, timeout time.Duration, request func(ctx context.Context, progress func()) error,
) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(timeout, func() { cancel(os.ErrDeadlineExceeded) })
	defer watchdog.Stop()
	err := request(ctx, func() { watchdog.Reset(timeout) })
	refusal, _ := errors.AsType[storeapi.Refusal](err)
	_, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case err != nil && ctx.Err() != nil:
		return classify(context.Cause(ctx))
	case isNetwork, errors.Is(err, io.EOF), refusal.Status == http.StatusTooManyRequests,
		refusal.Status >= http.StatusInternalServerError && refusal.Status != http.StatusInsufficientStorage:
		return classify(err)
	}
	return err
}

func (s stored) has(ctx context.Context) (bool, error) {
	err := s.call(ctx, func(ctx context.Context, _ func()) error { return s.client.Claim(ctx, s.sum) })
	if errors.Is(err, storeapi.ErrAbsent) {
		return false, nil
	}
	return err == nil, err
}

func (s stored) put(ctx context.Context, open func() io.ReadCloser) error {
	content := open()
	defer content.Close()
	return s.call(ctx, func(ctx context.Context, progress func()) error {
		return s.client.Put(ctx, s.sum, io.TeeReader(content, onWrite(progress)), s.blob.Size)
	})
}

type onWrite func()

func (call onWrite) Write(p []byte) (int, error) {
	call()
	return len(p), nil
}

// RequireStored fails unless the store has every archive that a generated Package expects there.
func RequireStored(ctx context.Context, objects []fission.Object, opts Options) error {
	return eachStored(ctx, objects, opts, storeapi.Client.Claim)
}

// Pin is RequireStored, and keeps those archives from `gc --store`. It is for a lock, which cannot publish them again.
func Pin(ctx context.Context, objects []fission.Object, opts Options) error {
	return eachStored(ctx, objects, opts, storeapi.Client.Pin)
}

func eachStored(
	ctx context.Context, objects []fission.Object, opts Options,
	request func(storeapi.Client, context.Context, string) error,
) error {
	s, packages := newSession(opts.Timeout, 3), remotePackages(objects, true)
	archives := make([]stored, len(packages))
	for i, pkg := range packages {
		remote, _ := pkg.Remote()
		var err error
		if archives[i], err = s.newStored(remote.URL, nil, opts); err != nil {
			return fmt.Errorf("%s: %w", pkg, err)
		}
	}
	return parallel.Limit(uploads, len(packages), func(i int) error {
		a := archives[i]
		err := s.retry(ctx, func() error {
			return a.call(ctx, func(ctx context.Context, _ func()) error { return request(a.client, ctx, a.sum) })
		})
		if errors.Is(err, storeapi.ErrAbsent) {
			err = fmt.Errorf("%w; run `fission-krm publish`, or under Argo CD set the plugin parameter publish to "+
				"true. "+
				"For a lock, publish the overlay that it was promoted from, at the commit that was promoted", err)
		}
		if err != nil {
			return fmt.Errorf("%s: %s: %w", packages[i], a, err)
		}
		return nil
	})
}
