package stack_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

// requestTimeout outlasts the half minute for which Fission tries to load a function.
const requestTimeout = 90 * time.Second

// reply is what the router did with one request.
type reply struct {
	status int
	body   string
	// function is the version of the Function that has answered. isFirst means that its pod had had no request before.
	function string
	isFirst  bool
}

func (r reply) String() string { return fmt.Sprintf("%d %.200q", r.status, strings.TrimSpace(r.body)) }

// call sends one request to the router. With no answer, the status is 0 and the body is the error.
func call(ctx context.Context, path string) reply { return callTaking(ctx, path, 0) }

// callTaking is call, with a request that keeps the function busy.
func callTaking(ctx context.Context, path string, busy time.Duration) reply {
	header := http.Header{"X-Take-Seconds": {fmt.Sprint(busy.Seconds())}}
	return send(ctx, http.MethodGet, "http://"+cluster.Router+path, header)
}

func send(ctx context.Context, method, url string, header http.Header) reply {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return reply{body: err.Error()}
	}
	request.Header, request.Close = header, true // so that requests spread over the router's pods
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return reply{body: err.Error()}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return reply{body: err.Error()}
	}
	return reply{
		status: response.StatusCode, body: string(body),
		function: response.Header.Get("X-Function"), isFirst: response.Header.Get("X-Earlier-Requests") == "0",
	}
}

func (p *project) path(function string) string { return "/" + p.Namespace + "/" + function }

// answers waits until a function gives an answer several times in a row, as its old pods may linger.
func (p *project) answers(t testing.TB, function, want string) {
	t.Helper()
	answersAt(t, p.path(function), want)
}

func answersAt(t testing.TB, path, want string) {
	t.Helper()
	eventually(t, func() string {
		for range 5 {
			if got := call(t.Context(), path); got.status != http.StatusOK || got.body != want {
				return fmt.Sprintf("%s answers %s, and not %q", path, got, want)
			}
		}
		return ""
	})
}

// serves waits until orders answers as the project on disk says.
func (p *project) serves(t testing.TB) {
	t.Helper()
	p.answers(t, "orders", p.answer())
}

// isGone waits until the router has no route for a function.
func (p *project) isGone(t testing.TB, function string) {
	t.Helper()
	eventually(t, func() string {
		got := call(t.Context(), p.path(function))
		return unless(got.status == http.StatusNotFound, "%s still answers %s", function, got)
	})
}
