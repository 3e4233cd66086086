package stack_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	requestInterval = 50 * time.Millisecond
	requestTimeout  = 30 * time.Second
	// A client has no more requests under way than maxInFlight, and sends no more than maxRequests in all.
	maxInFlight, maxRequests = 40, 8000
)

// reply is what the router did with one request.
type reply struct {
	status int
	body   string
	took   time.Duration
}

func (r reply) String() string { return fmt.Sprintf("%d %.200q", r.status, strings.TrimSpace(r.body)) }

// call sends one request to the router. With no answer, the status is 0 and the body is the error.
func call(ctx context.Context, path string) reply { return callTaking(ctx, path, 0) }

// callTaking is call, with a request that keeps the function busy.
func callTaking(ctx context.Context, path string, busy time.Duration) (r reply) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	defer func(start time.Time) { r.took = time.Since(start) }(time.Now())
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+cluster.Router+path, nil)
	if err != nil {
		return reply{body: err.Error()}
	}
	request.Header.Set("X-Take-Seconds", fmt.Sprint(busy.Seconds()))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return reply{body: err.Error()}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return reply{body: err.Error()}
	}
	return reply{status: response.StatusCode, body: string(body)}
}

func (p *project) path(function string) string { return "/" + p.Namespace + "/" + function }

// answers waits until a function gives an answer several times in a row, as its old pods may linger.
func (p *project) answers(t *testing.T, function, want string) {
	t.Helper()
	answersAt(t, p.path(function), want)
}

func answersAt(t *testing.T, path, want string) {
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
func (p *project) serves(t *testing.T) {
	t.Helper()
	p.answers(t, "orders", p.answer())
}

// isGone waits until the router has no route for a function.
func (p *project) isGone(t *testing.T, function string) {
	t.Helper()
	eventually(t, func() string {
		got := call(t.Context(), p.path(function))
		return unless(got.status == http.StatusNotFound, "%s still answers %s", function, got)
	})
}

// tally counts the replies to a client.
type tally struct {
	sent          int
	failed, wrong []reply
	slowest       time.Duration
}

func (c tally) String() string {
	return fmt.Sprintf("%d requests, %d failed, %d wrong, slowest %s",
		c.sent, len(c.failed), len(c.wrong), c.slowest.Round(10*time.Millisecond))
}

// during calls orders at a steady rate for as long as work takes. Only the given answers are right.
func (p *project) during(t *testing.T, right []string, work func()) tally {
	t.Helper()
	return duringAt(t, p.path("orders"), right, work)
}

func duringAt(t *testing.T, path string, right []string, work func()) (count tally) {
	t.Helper()
	var mu sync.Mutex
	var client sync.WaitGroup
	working, done := context.WithCancel(t.Context())
	inFlight := make(chan struct{}, maxInFlight)
	send := func() {
		r := call(t.Context(), path)
		<-inFlight
		mu.Lock()
		defer mu.Unlock()
		count.sent, count.slowest = count.sent+1, max(count.slowest, r.took)
		if r.status != http.StatusOK {
			count.failed = append(count.failed, r)
		} else if !slices.Contains(right, r.body) {
			count.wrong = append(count.wrong, r)
		}
	}
	client.Go(func() {
		ticks := time.Tick(requestInterval)
		for i := 0; i < maxRequests && working.Err() == nil; i++ {
			inFlight <- struct{}{}
			client.Go(send)
			<-ticks
		}
	})
	defer done()
	work()
	done()
	client.Wait()
	return count
}
