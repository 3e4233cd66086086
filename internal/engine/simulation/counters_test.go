package simulation_test

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// This file is what the router counts (TestTheJudgeSeesWhatClientsSee). Requests flow evenly here; the judge's own
// tests have them one by one.

// scheduleInterval is how often each schedule runs while no client calls.
const scheduleInterval = 10 * time.Minute

type counters struct {
	// calls has the answers until countedAt, and hung the requests that will never have one.
	calls     map[call]float64
	hung      map[judge.Route]float64
	countedAt time.Time
	startedAt time.Time
	// A reading is used again for readingAge, as one is that has taken long. None can be had until blindUntil.
	reading    judge.Reading
	readingAge time.Duration
	blindUntil time.Time
	// While there are outages, all code fails.
	outages int
}

type call struct {
	function string
	route    judge.Route
	status   int
}

func countedAs(t trigger, name string) judge.Route {
	if !isRoute(t) {
		return judge.Unrouted
	}
	if strings.HasPrefix(name, "POST:") {
		return judge.RouteOf(post, t.address)
	}
	return judge.RouteOf(get, t.address)
}

// statusOf returns 0 for a request that hangs.
func (w *world) statusOf(c code) int {
	switch {
	case c.is(failing), w.outages > 0:
		return http.StatusInternalServerError
	case c.is(rejecting):
		return http.StatusUnauthorized
	case c.is(hanging):
		return 0
	}
	return http.StatusOK
}

// count adds the requests that have come since it was last called.
func (w *world) count() {
	elapsed := time.Since(w.countedAt)
	runs := time.Now().Truncate(scheduleInterval).Sub(w.countedAt.Truncate(scheduleInterval)) / scheduleInterval
	w.countedAt = time.Now()
	for _, r := range w.routes {
		requests := w.requestsPerSecond * elapsed.Seconds()
		if requests == 0 && r.counted == judge.Unrouted {
			requests = float64(runs)
		}
		for _, s := range r.shares {
			w.lastRouted[s.function.UID] = w.countedAt
			part, status := requests*float64(s.percent)/100, w.statusOf(codeOf(s.function))
			counted := call{s.function.id.Name, r.counted, cmp.Or(status, http.StatusGatewayTimeout)}
			switch {
			case status != 0:
				w.calls[counted] += part
			case r.counted != judge.Unrouted:
				w.hung[r.counted] += part
			default: // which shows only when it times out
				w.after(functionTimeout*time.Second, func() { w.calls[counted] += part })
			}
		}
	}
}

func (p prober) ReadTraffic(context.Context, *api.FissionRollout) (judge.Reading, error) {
	w := p.w
	w.Lock()
	defer w.Unlock()
	p.awaitEndOfPause()
	if time.Now().Before(w.blindUntil) {
		return judge.Reading{}, errors.New("connection refused")
	}
	if time.Since(w.reading.At) < w.readingAge {
		return w.reading, nil
	}
	w.count()
	router := &judge.Router{
		Started: cmp.Or(w.startedAt, w.start), Functions: map[fission.ID][]judge.Series{},
		Loads: map[judge.Route]judge.Load{},
	}
	for c, requests := range w.calls {
		id := idOf(fission.Function, c.function)
		router.Functions[id] = append(router.Functions[id],
			judge.Series{Route: c.route, Status: c.status, Counts: judge.Counts{Requests: int64(requests)}})
	}
	for route, requests := range w.hung {
		router.Loads[route] = judge.Load{Waiting: int64(requests)}
	}
	router, err := w.asItIsServed(router)
	if err != nil {
		w.breaks("the router's metrics are not understood: %v", err)
	}
	w.reading = judge.Reading{At: time.Now(), Routers: map[string]*judge.Router{"router": router}}
	return w.reading, nil
}

func (w *world) badAnswers() (sum float64) {
	for c, requests := range w.calls {
		if c.status != http.StatusOK {
			sum += requests
		}
	}
	return sum
}

func (w *world) takeDatabaseDown(lasts time.Duration) {
	w.count()
	w.outages, w.hadOutage = w.outages+1, true
	w.after(lasts, func() {
		w.count()
		w.outages--
	})
}
