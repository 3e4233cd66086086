package publish

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// newTransport returns a transport that gives up on a connection that stalls for timeout.
// With no authorities, it trusts those of the system.
func newTransport(timeout time.Duration, authorities *x509.CertPool) http.RoundTripper {
	timeout = cmp.Or(timeout, DefaultTimeout)
	dialer := &net.Dialer{Timeout: timeout, Control: refuseLinkLocal}
	return faults{&http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		TLSClientConfig:     &tls.Config{RootCAs: authorities},
		DisableCompression:  true,
		MaxIdleConnsPerHost: 2 * uploads,
		WriteBufferSize:     64 << 10,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return watchedConn{conn, timeout}, nil
		},
	}}
}

var errLinkLocal = errors.New("that is a link-local address, where clouds serve credentials and not archives")

// refuseLinkLocal keeps a repository from aiming the controller or a CI job at its cloud's metadata service.
func refuseLinkLocal(_, address string, _ syscall.RawConn) error {
	if parsed, _ := netip.ParseAddrPort(address); parsed.Addr().Unmap().IsLinkLocalUnicast() {
		return errLinkLocal
	}
	return nil
}

type watchedConn struct {
	net.Conn
	timeout time.Duration
}

func (c watchedConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.timeout)) // on a closed connection, Read fails too
	return c.Conn.Read(p)
}

func (c watchedConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.timeout))
	return c.Conn.Write(p)
}

// faults turns every fault that may pass into a passing error, whichever client library is above it.
type faults struct{ next http.RoundTripper }

func (f faults) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := f.next.RoundTrip(req)
	if err != nil {
		return nil, classify(err)
	}
	code := resp.StatusCode
	if code != http.StatusTooManyRequests && code != http.StatusRequestTimeout &&
		(code < 500 || code == http.StatusNotImplemented) {
		return resp, nil
	}
	_ = resp.Body.Close()
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
	return nil, passing{statusError(code), time.Duration(seconds) * time.Second}
}

func classify(err error) error {
	var dns *net.DNSError
	var certificate *tls.CertificateVerificationError
	var notTLS tls.RecordHeaderError
	switch {
	case errors.As(err, &dns) && dns.IsNotFound, errors.As(err, &certificate), errors.As(err, &notTLS),
		errors.Is(err, context.Canceled), errors.Is(err, errLinkLocal):
		return err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return passing{error: errors.New("timed out: the connection made no progress")}
	}
	return passing{error: err}
}

// statusError leaves out the body of the answer, in which a server may repeat our credentials.
type statusError int

func (code statusError) Error() string {
	return fmt.Sprintf("the server answered %d %s", int(code), http.StatusText(int(code)))
}

// passing is a fault that is worth another attempt, after wait if the server has named one.
type passing struct {
	error
	wait time.Duration
}

// permanent is a fault that is not, whatever it wraps.
type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

const (
	firstWait   = 250 * time.Millisecond
	longestWait = 30 * time.Second
)

func (s *session) retry(ctx context.Context, attempt func() error) error {
	for n := 1; ; n++ {
		err := attempt()
		fault, isTransient := errors.AsType[passing](err)
		if errors.Is(err, io.ErrUnexpectedEOF) { // an answer that was cut short
			fault, isTransient = passing{error: err}, true
		}
		_, isFinal := errors.AsType[permanent](err)
		if isFinal || !isTransient {
			return withoutURL(err)
		}
		if n == s.attempts {
			return fmt.Errorf("%w; gave up after %d attempts", fault.error, n)
		}
		backoff := firstWait << (n - 1)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(max(fault.wait, backoff+rand.N(backoff)), longestWait)):
		}
	}
}

// withoutURL drops the URL that the HTTP client puts in its errors. After a redirect it may be a signed one.
func withoutURL(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return urlErr.Err
	}
	return err
}

// secrets are the credentials in use, to be taken out of whatever a server or a library says.
type secrets struct {
	mu     sync.Mutex
	values []string
}

func (s *secrets) add(values ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, value := range values {
		if !slices.Contains(s.values, value) {
			s.values = append(s.values, value)
		}
	}
}

func (s *secrets) scrub(err error) error {
	if err == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	message := err.Error()
	for _, value := range s.values {
		if len(value) >= 4 { // hiding a shorter one would garble the message, and so give it away
			message = strings.ReplaceAll(message, value, "[hidden]")
		}
	}
	if message == err.Error() {
		return err
	}
	return errors.New(message)
}
