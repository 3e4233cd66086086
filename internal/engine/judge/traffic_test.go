package judge_test

import (
	"container/heap"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// This file is a router with its clients, request by request. Times are in seconds since the release first got traffic.

const (
	readingInterval = 0.25
	// routerLag is the time from a verdict until the router follows it.
	routerLag       = 0.2
	functionTimeout = 60
	minRequests     = 50
)

// request is one that a client makes.
type request struct {
	at    float64
	route int
	isNew bool
	// ordinal counts the requests that the new release has had before this one.
	ordinal   int
	isScanner bool
}

// answer is what it gets, with the time until its headers.
type answer struct {
	status  int
	seconds float64
}

// traffic is the clients of one function, and how its two releases answer them.
type traffic struct {
	// shares has each route's, and rate is in requests a second.
	shares []float64
	rate   float64
	// isRegular spaces the requests evenly.
	isRegular bool
	// surge multiplies the rate at a time. scan is the rate of a scanner, on the first route.
	surge, scan func(at float64) float64
	answer      func(request) answer
	// streamTime is for how long each answer on the first route goes on after its headers.
	streamTime float64
	// canary is the percentage of the requests that the release gets, or 0 for all.
	canary int
	// history is for how long the routers have counted the old release.
	history float64
	// lacksBuckets is as in judge.Router.
	lacksBuckets bool
}

type pending struct {
	request
	answer
}

func (p pending) endsAt() float64 { return p.at + p.seconds }

type byEnd []pending

func (q byEnd) Len() int           { return len(q) }
func (q byEnd) Less(i, j int) bool { return q[i].endsAt() < q[j].endsAt() }
func (q byEnd) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *byEnd) Push(p any)        { *q = append(*q, p.(pending)) }
func (q *byEnd) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

type router struct {
	traffic
	random *rand.Rand
	now    float64
	routes []judge.Route
	// The new release gets requests between these two times.
	movedAt, leftAt float64
	waiting         byEnd
	flows           []judge.Flow
	// streamEnds has the times of those that are open.
	streamEnds []float64
	// series has those of the old release, and of the new.
	series [2][]judge.Series
	// got counts the new release's requests on each route.
	got      []int
	gotInAll int
}

func epoch() time.Time { return time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC) }

func timeOf(at float64) time.Time { return epoch().Add(time.Duration(at * float64(time.Second))) }

// newRouter returns one as it is when the check of the release begins, two seconds before the move.
func newRouter(t traffic, random *rand.Rand) *router {
	r := &router{traffic: t, random: random, flows: make([]judge.Flow, len(t.shares)), got: make([]int, len(t.shares))}
	for i := range t.shares {
		r.routes = append(r.routes, judge.RouteOf(http.MethodGet, "/"+strconv.Itoa(i)))
	}
	const checkTime, longestPoll = 2, 30
	r.movedAt, r.leftAt, r.now = 0, 0, -checkTime-t.history
	if early := t.history - longestPoll; early > 0 { // these need no clock
		for range int(early * t.rate) {
			sent := request{at: r.now, route: r.chooseRoute()}
			r.count(pending{sent, t.answer(sent)})
		}
		r.now += early
	}
	for r.now < -checkTime-readingInterval/2 {
		r.advance()
	}
	return r
}

func (r *router) chooseRoute() int {
	draw := r.random.Float64()
	for i, share := range r.shares {
		if draw -= share; draw < 0 {
			return i
		}
	}
	return 0
}

// advance lets the time until the next reading pass.
func (r *router) advance() {
	end := r.now + readingInterval
	arrive := func(rate float64, isScanner bool) {
		for at := r.now + r.random.ExpFloat64()/rate; at < end; at += r.random.ExpFloat64() / rate {
			r.send(at, isScanner)
		}
	}
	switch {
	case r.isRegular:
		for n := float64(int(r.now*r.rate) - 1); n/r.rate < end; n++ {
			if at := (n + 0.1) / r.rate; at >= r.now && at < end {
				r.send(at, false)
			}
		}
	case r.surge != nil:
		arrive(r.rate*r.surge(r.now), false)
	default:
		arrive(r.rate, false)
	}
	if r.scan != nil {
		arrive(r.scan(r.now), true)
	}
	for r.now = end; len(r.waiting) > 0 && r.waiting[0].endsAt() <= end; {
		r.flows[r.waiting[0].route].InFlight--
		r.count(heap.Pop(&r.waiting).(pending))
	}
	for len(r.streamEnds) > 0 && r.streamEnds[0] <= end {
		r.streamEnds, r.flows[0] = r.streamEnds[1:], judge.Flow{InFlight: r.flows[0].InFlight - 1, Ended: r.flows[0].Ended + 1}
	}
}

func (r *router) send(at float64, isScanner bool) {
	sent := request{at: at, ordinal: r.gotInAll, isScanner: isScanner}
	if !isScanner {
		sent.route = r.chooseRoute()
	}
	if sent.isNew = at >= r.movedAt && at < r.leftAt && (r.canary == 0 || r.random.IntN(100) < r.canary); sent.isNew {
		r.got[sent.route]++
		r.gotInAll++
	}
	p := pending{sent, r.answer(sent)}
	if p.seconds > functionTimeout {
		p.answer = answer{http.StatusGatewayTimeout, functionTimeout}
	}
	if p.endsAt() <= r.now+readingInterval {
		r.count(p)
		return
	}
	r.flows[sent.route].InFlight++
	heap.Push(&r.waiting, p)
}

func (r *router) count(p pending) {
	all := &r.series[0]
	if p.isNew {
		all = &r.series[1]
	}
	i := slices.IndexFunc(*all, func(s judge.Series) bool { return s.Status == p.status && s.Route == r.routes[p.route] })
	if i < 0 {
		i, *all = len(*all), append(*all, judge.Series{Route: r.routes[p.route], Status: p.status})
	}
	record(&(*all)[i].Counts, 1, p.seconds)
	if p.route == 0 && r.streamTime > 0 {
		r.streamEnds = append(r.streamEnds, p.endsAt()+r.streamTime)
		r.flows[0].InFlight++
	} else {
		r.flows[p.route].Ended++
	}
}

func record(c *judge.Counts, requests int64, seconds float64) {
	c.Requests, c.Seconds = c.Requests+requests, c.Seconds+float64(requests)*seconds
	for i, bound := range [...]float64{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10} {
		if seconds > bound {
			c.Slower[i] += requests
		}
	}
}

func function(name string) fission.ID { return fission.ID{Kind: fission.Function, Name: name} }

// read returns a reading that is valid until the next advance.
func (r *router) read() judge.Reading {
	flows := map[judge.Route]judge.Flow{}
	for i, flow := range r.flows {
		flows[r.routes[i]] = flow
	}
	functions := map[fission.ID][]judge.Series{function("old"): r.series[0], function("new"): r.series[1]}
	return judge.Reading{At: timeOf(r.now), Routers: map[string]*judge.Router{
		"router": {Functions: functions, Loads: judge.LoadsOf(functions, flows), LacksBuckets: r.lacksBuckets},
	}}
}

func subject(routes ...judge.Route) judge.Subject {
	return judge.Subject{
		New: []judge.Source{{Function: "new"}}, Old: []judge.Source{{Function: "old"}}, Routes: routes,
		Limits: judge.Limits{ErrorIncrease: 0.01},
	}
}

// outcome is how a release has fared with default settings.
type outcome struct {
	// verdicts counts how often it has gone back. first is the first of those, at the time backAt.
	verdicts int
	first    judge.Verdict
	backAt   float64
	// gotByThen has its requests on each route by then, and gotInAll counts them all until the end.
	gotByThen []int
	gotInAll  int
	isShipped bool
}

// release takes one through its trials, as the engine does.
func (t traffic) release(random *rand.Rand) (o outcome) {
	r := newRouter(t, random)
	s := subject(r.routes...)
	watch := func(s judge.Subject, isOver func(judge.Watch) bool) {
		for w := r.read().StartOf(s).Watch(); !isOver(w.With(s, judge.Reading{})); w = w.With(s, r.read()) {
			r.advance()
		}
	}
	var baseline judge.Baseline
	watch(s, func(w judge.Watch) bool {
		if r.now < 0 {
			return false
		}
		baseline = r.read().Baseline(s, timeOf(-t.history-2), nil).Updated(w)
		return true
	})
	for s.Canary = t.canary; ; {
		var verdict judge.Verdict
		var isOver, goesBack bool
		r.movedAt, r.leftAt = r.now, 1e9
		watch(s, func(w judge.Watch) bool {
			verdict = w.Judge(baseline)
			isOver, goesBack = verdict.Ends(w.Duration(), time.Minute)
			for i := 0; i < 3 && !isOver && verdict.Finding == judge.NoWorse && w.Answers().Requests >= minRequests; i++ {
				r.advance() // it is read only once a second now
			}
			return isOver
		})
		if o.gotInAll, o.isShipped = r.gotInAll, !goesBack; o.isShipped {
			return o
		}
		if o.verdicts++; o.verdicts == 1 {
			o.first, o.backAt, o.gotByThen = verdict, r.now, slices.Clone(r.got)
		}
		r.leftAt = r.now + routerLag
		review := judge.Open
		watch(s.Reversed(), func(w judge.Watch) bool {
			if review == judge.Open {
				review = w.Review(verdict.Charge, baseline, o.verdicts-1)
			}
			if review == judge.Open || review == judge.Confirmed {
				return review == judge.Confirmed
			}
			baseline, isOver = w.Recovery(verdict.Charge, baseline, review)
			return isOver
		})
		if review == judge.Confirmed {
			return o
		}
	}
}
