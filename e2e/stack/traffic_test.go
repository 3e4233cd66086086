package stack_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	requestInterval = 100 * time.Millisecond
	// A client has no more requests under way than maxInFlight. poolmgr has each that overlaps another wait for a new
	// pod, even if an old one comes free, and a test's pool of one cannot give many within its short functionTimeout.
	maxInFlight = 2
	// maxRequests bounds what it sends in all.
	maxRequests = 8000
)

// client calls a route at a steady rate.
type client struct {
	path string
	// right holds the answers that the right code gives.
	right []string
	// atOnce bounds the requests that are under way.
	atOnce int

	mu sync.Mutex
	// events counts each start and each end of a request, and so orders them without a clock.
	events    int
	exchanges []exchange
}

// exchange is a request that has ended.
type exchange struct {
	reply
	started, ended int
}

// client returns one for orders.
func (p *project) client(right ...string) *client {
	return &client{path: p.path("orders"), right: right, atOnce: maxInFlight}
}

// during calls for as long as work takes, and then waits for the last answers.
func (c *client) during(t *testing.T, work func()) tally {
	t.Helper()
	var requests sync.WaitGroup
	working, done := context.WithCancel(t.Context())
	inFlight := make(chan struct{}, c.atOnce)
	requests.Go(func() {
		ticks := time.Tick(requestInterval)
		for range maxRequests {
			inFlight <- struct{}{}
			if working.Err() != nil {
				return
			}
			requests.Go(func() {
				c.send(t.Context())
				<-inFlight
			})
			<-ticks
		}
	})
	defer done()
	c.await(t, "a first answer", func(soFar tally) bool { return soFar.sent > 0 })
	work()
	before := c.tally().sent
	c.await(t, "an answer after the change", func(soFar tally) bool { return soFar.sent > before })
	done()
	requests.Wait()
	return c.tally()
}

func (c *client) send(ctx context.Context) {
	c.mu.Lock()
	c.events++
	started := c.events
	c.mu.Unlock()
	got := call(ctx, c.path)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.events++
	c.exchanges = append(c.exchanges, exchange{got, started, c.events})
}

// await waits until the client's own requests show something.
func (c *client) await(t *testing.T, what string, shows func(soFar tally) bool) {
	t.Helper()
	eventually(t, func() string {
		soFar := c.tally()
		return unless(shows(soFar), "the client waits for %s, after %s", what, soFar)
	})
}

// awaitAnswer waits until the client has had an answer, or a failure in its place.
func (c *client) awaitAnswer(t *testing.T, want string) {
	t.Helper()
	c.await(t, fmt.Sprintf("%q", want), func(soFar tally) bool { return soFar.last.body == want || soFar.failed != nil })
}

// tally sorts the replies to a client.
type tally struct {
	sent          int
	failed, wrong []reply
	// cold holds the requests that had Fission load the code into a pod. Those that came while the client kept
	// another pod of that Function busy do not count: they need a pod of their own whatever the rollout does. The
	// router frees a pod only after it has answered, so the request just before may still have had one.
	cold []reply
	last reply
}

func (c *client) tally() tally {
	c.mu.Lock()
	defer c.mu.Unlock()
	count := tally{sent: len(c.exchanges)}
	for _, e := range c.exchanges {
		count.last = e.reply
		previous := 0
		for _, other := range c.exchanges {
			if e.isFirst && other.ended < e.started {
				previous = max(previous, other.ended)
			}
		}
		switch {
		case e.status != http.StatusOK:
			count.failed = append(count.failed, e.reply)
		case !slices.Contains(c.right, e.body):
			count.wrong = append(count.wrong, e.reply)
		}
		wasUnderWay := func(other exchange) bool {
			return other.function == e.function && other.started < e.started && previous <= other.ended
		}
		if e.isFirst && !slices.ContainsFunc(c.exchanges, wasUnderWay) {
			count.cold = append(count.cold, e.reply)
		}
	}
	return count
}

func (c tally) String() string {
	return fmt.Sprintf("%d requests, %d failed, %d wrong, %d cold", c.sent, len(c.failed), len(c.wrong), len(c.cold))
}

// These return what is wrong, or "", for promises.

func (c tally) noneFailed() string { return c.none(c.failed, "failed") }
func (c tally) noneWrong() string  { return c.none(c.wrong, "reached the wrong code") }
func (c tally) noneCold() string   { return c.none(c.cold, "waited for a cold start") }

func (c tally) none(replies []reply, what string) string {
	if len(replies) == 0 {
		return ""
	}
	return fmt.Sprintf("%d of %d requests %s, the first with %s", len(replies), c.sent, what, replies[0])
}

// losesNothing does some work under traffic. No request may fail, and only the given answers are right.
func (p *project) losesNothing(t *testing.T, name string, right []string, work func()) {
	t.Helper()
	losesNothingAt(t, p.path("orders"), name, right, work)
}

func losesNothingAt(t *testing.T, path, name string, right []string, work func()) {
	t.Helper()
	count := (&client{path: path, right: right, atOnce: maxInFlight}).during(t, work)
	t.Logf("%-45s %s", name+":", count)
	assert.Empty(t, count.noneFailed(), name)
	assert.Empty(t, count.noneWrong(), name)
}

// releases makes a change that must roll out with no failed request.
func (p *project) releases(t *testing.T, name string, release release, edit func(*shop)) {
	t.Helper()
	before := p.answer()
	p.edit(t, edit)
	p.losesNothing(t, name, []string{before, p.answer()}, func() {
		require.NoError(t, release(t), name)
		p.serves(t)
	})
}

func TestTally(t *testing.T) {
	warm, first := reply{200, "a", "f@1", false}, reply{200, "a", "f@1", true}
	for want, exchanges := range map[string][]exchange{
		"2 requests, 0 failed, 0 wrong, 0 cold": {{warm, 1, 4}, {first, 2, 3}},
		"2 requests, 0 failed, 0 wrong, 1 cold": {{reply{200, "a", "f@0", false}, 1, 2}, {first, 3, 4}},
		"3 requests, 0 failed, 0 wrong, 0 cold": {{warm, 1, 2}, {warm, 3, 4}, {first, 5, 6}},
		"3 requests, 0 failed, 0 wrong, 1 cold": {{reply{200, "a", "f@0", false}, 1, 4}, {first, 2, 6}, {first, 3, 5}},
		"3 requests, 2 failed, 1 wrong, 0 cold": {{reply{status: 429}, 1, 2}, {reply{}, 3, 4}, {reply{status: 200, body: "b"}, 5, 6}},
	} {
		assert.Equal(t, want, (&client{right: []string{"a"}, exchanges: exchanges}).tally().String())
	}
}
