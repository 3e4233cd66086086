package publish

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/fission-krm/fission-krm/internal/render/archive"
)

const (
	tokenVariable = "FISSION_KRM_UPLOAD_TOKEN"
	userVariable  = "FISSION_KRM_UPLOAD_USER"
)

// resource is an archive on a server that takes PUT, such as Artifactory, Nexus or GitLab.
type resource struct {
	client        *http.Client
	url           string
	authorization string
	blob          *archive.Blob
}

func (s *session) newResource(base, name string, blob *archive.Blob) (*resource, error) {
	u, err := url.Parse(base)
	switch {
	case err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" || u.RawQuery != "":
		return nil, errors.New("the destination must be a directory, or an s3:// or https:// URL without a query")
	case u.User != nil:
		return nil, errors.New("the destination must not hold a user name or password; set " + userVariable + " and " +
			tokenVariable)
	}
	r := &resource{url: u.JoinPath(name).String(), blob: blob}
	if token := os.Getenv(tokenVariable); token != "" {
		if u.Scheme == "http" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback() {
			return nil, errors.New(tokenVariable + " would be sent unencrypted; upload to an https:// URL")
		}
		basic := base64.StdEncoding.EncodeToString([]byte(os.Getenv(userVariable) + ":" + token))
		r.authorization = "Bearer " + token
		if os.Getenv(userVariable) != "" {
			r.authorization = "Basic " + basic
		}
		s.secrets.add(token, basic)
	}
	r.client = &http.Client{Transport: s.transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		// A redirected PUT becomes a GET, whose success would say nothing.
		if via[0].Method == http.MethodPut || via[0].Method == http.MethodDelete || len(via) == 10 {
			return http.ErrUseLastResponse
		}
		if next.URL.Host != u.Host || next.URL.Scheme != u.Scheme {
			next.Header.Del("Authorization")
		}
		return nil
	}}
	return r, nil
}

func (r *resource) String() string { return r.url }

// do returns the status and the length of the answer.
func (r *resource) do(ctx context.Context, method string, body io.ReadCloser) (status int, length int64, err error) {
	resp, err := r.send(ctx, method, body)
	if err != nil {
		return 0, 0, err
	}
	return resp.StatusCode, resp.ContentLength, resp.Body.Close()
}

func (r *resource) send(ctx context.Context, method string, body io.ReadCloser) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, r.url, body)
	if err != nil {
		return nil, err
	}
	if r.authorization != "" {
		req.Header.Set("Authorization", r.authorization)
	}
	if body != nil {
		req.ContentLength = r.blob.Size
		req.Header.Set("Content-Type", "application/octet-stream")
		req.Header.Set("X-Checksum-Sha256", r.blob.SHA256) // Artifactory verifies it
	}
	return r.client.Do(req)
}

// has takes a refusal for a no. The PUT that follows will say what is wrong.
func (r *resource) has(ctx context.Context) (bool, error) {
	status, length, err := r.do(ctx, http.MethodHead, nil)
	return status == http.StatusOK && length == r.blob.Size, err
}

func (r *resource) put(ctx context.Context, open func() io.ReadCloser) error {
	status, _, err := r.do(ctx, http.MethodPut, open())
	switch {
	case err != nil:
		r.removePartial(ctx)
		return err
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("%w; check %s, and %s if the server wants a user name", statusError(status), tokenVariable,
			userVariable)
	case status/100 == 2:
		return r.verify(ctx, false)
	case status == http.StatusConflict || status == http.StatusBadRequest || status == http.StatusPreconditionFailed:
		// A write-once server says so if the name is taken, which is fine if it is by this archive.
		if err := r.verify(ctx, true); err == nil || status == http.StatusConflict && errors.Is(err, errUnreadable) {
			return nil
		}
	}
	return fmt.Errorf("%w; check that the upload URL is the final one, and takes PUT", statusError(status))
}

var errUnreadable = errors.New("the server does not show what it has")

// verify checks what the server has after a PUT. Unless mustSee, it trusts a server that takes writes only.
func (r *resource) verify(ctx context.Context, mustSee bool) error {
	if there, err := r.has(ctx); there || err != nil {
		return err
	}
	resp, err := r.send(ctx, http.MethodGet, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode == http.StatusOK:
		err = checkSum(resp.Body, r.blob.SHA256)
	case resp.StatusCode == http.StatusNotFound:
		err = statusError(resp.StatusCode)
	case mustSee:
		return errUnreadable
	}
	if err != nil {
		return fmt.Errorf("the upload was accepted, and the archive is not there: %w; check the upload URL and %s", err,
			tokenVariable)
	}
	return nil
}

// removePartial cleans up after a server that keeps the start of a broken upload. It runs after Ctrl-C too.
func (r *resource) removePartial(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	status, length, _ := r.do(ctx, http.MethodHead, nil)
	if status == http.StatusOK && length >= 0 &&
		length < r.blob.Size {
		_, _, _ = r.do(ctx, http.MethodDelete, nil) // if this fails too, the next run replaces it, as its size is wrong
	}
}
