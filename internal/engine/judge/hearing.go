package judge

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/fission-krm/fission-krm/internal/support/text"
)

// hearing is a Watch beside the baseline that it is held to.
type hearing struct {
	Watch
	// earlier is the baseline. So is usual, but during a canary that has the old side's answers of the same time.
	earlier, usual Baseline
	usualTotal     Counts
	routes         []Route
	total          tally
}

func (w Watch) hearing(baseline Baseline) *hearing {
	h := &hearing{Watch: w, earlier: baseline, usual: baseline, routes: slices.Sorted(maps.Keys(w.now().routes))}
	if weight := time.Duration(w.subject.Canary); weight > 0 {
		h.usual = w.baseline(func(t tally) Counts { return t.Old }, w.Duration()*(100-weight)/weight)
	}
	h.usualTotal = h.usual.Total().Counts
	for _, t := range w.now().routes {
		h.total.New, h.total.Load.Waiting = h.total.New.plus(t.New), h.total.Load.Waiting+t.Load.Waiting
	}
	return h
}

// mayShow only saves work.
func (h *hearing) mayShow(sign Sign) bool {
	switch sign {
	case Unanswered:
		return h.total.Load.Waiting > 0
	case Slow:
		return h.subject.Latency > 0 || sign.in(h.total.New, time.Second).hits > 0
	}
	return sign.in(h.total.New, 0).hits > 0
}

// usualFor returns what a route is held to. The old side of a canary shows its long requests only once they have ended.
func (h *hearing) usualFor(sign Sign, route Route) Usual {
	if sign == Unanswered {
		return h.earlier[route]
	}
	return h.usual[route]
}

// comparison is what a test counts on one route, or with no route on all.
type comparison struct {
	test
	route       Route
	before, now sample
	// expectedGood is how many answers that are not Rejected the usual rate would have brought.
	expectedGood float64
	// hasWaited means that a request has for the test's age.
	hasWaited bool
}

// isKnown reports whether a route can be judged by a sign. Only the first two mean the same on any route: a new one
// may well be slow, or want a password.
func (h *hearing) isKnown(sign Sign, route Route) bool {
	return sign == Failed || sign == Slow && h.subject.Latency > 0 || h.usualFor(sign, route).Requests > 0
}

func (h *hearing) limitOf(route Route) time.Duration {
	return h.subject.slowLimit(cmp.Or(h.earlier[route], h.usual[route]).Counts)
}

// count returns the new side's answers between two moments.
func (h *hearing) count(sign Sign, route Route, from, to moment) (sum sample) {
	if route != "" {
		return sign.in(to.routes[route].New.since(from.routes[route].New), h.limitOf(route))
	}
	for _, route := range h.routes {
		if h.isKnown(sign, route) {
			sum = sum.plus(h.count(sign, route, from, to))
		}
	}
	return sum
}

// compare returns the total and then each route, as far as they show a sign.
func (h *hearing) compare(t test) []comparison {
	all := []comparison{{test: t}}
	total, usualHits := &comparison{test: t}, 0.0
	for _, route := range h.routes {
		if !h.isKnown(t.sign, route) {
			continue
		}
		c := h.compareRoute(t, route)
		total.before, total.now = total.before.plus(c.before), total.now.plus(c.now)
		total.expectedGood, total.hasWaited = total.expectedGood+c.expectedGood, total.hasWaited || c.hasWaited
		usualHits += c.before.share() * float64(c.now.size)
		if c.now.hits > 0 {
			all = append(all, c)
		}
	}
	if total.now.hits == 0 {
		return nil
	}
	if t.sign == Failed { // a route may have got another path
		total.before = Failed.in(h.usualTotal, 0)
	}
	// The routes that have always shown the sign may have more of the requests now.
	total.before.hits = max(total.before.hits, int64(usualHits/float64(total.now.size)*float64(total.before.size)))
	all[0] = *total
	return all
}

func (h *hearing) compareRoute(t test, route Route) comparison {
	usual := h.usualFor(t.sign, route)
	c := comparison{test: t, route: route, before: t.sign.in(usual.Counts, h.limitOf(route))}
	if t.sign == Unanswered {
		c.now, c.hasWaited = h.countWaiting(t, route)
		return c
	}
	c.now = h.count(t.sign, route, t.from, h.now())
	c.expectedGood = usual.Rate * h.now().at.Sub(t.from.at).Seconds() *
		float64(usual.Requests-usual.Failed-usual.Rejected) / float64(max(usual.Requests, 1))
	return c
}

// countWaiting returns the requests that are Unanswered, among all of their time.
func (h *hearing) countWaiting(t test, route Route) (_ sample, hasWaited bool) {
	limit, from, to := h.limitOf(route), t.from, h.now()
	waiting, longWaiting := h.waitingFor(limit, route), int64(0)
	if waiting > 0 && h.isOldAnswering(route) {
		longWaiting = h.waitingFor(max(t.age, limit), route)
	} else {
		waiting = 0
	}
	if t.age == memory {
		waiting, to = longWaiting, h.before(memory)
	} else if waiting > 0 {
		for _, m := range h.moments { // since they began to pile up
			if m.routes[route].Load.Waiting <= from.routes[route].Load.Waiting && !m.at.After(t.from.at) {
				from = m
			}
		}
		waiting = max(min(waiting, to.routes[route].Load.Waiting-from.routes[route].Load.Waiting), 0)
	}
	if h.subject.Canary > 0 && waiting > 0 { // the old side has its own long requests
		share := Slow.in(h.earlier[route].Counts, limit).share()
		answered := to.routes[route].Old.Requests - from.routes[route].Old.Requests
		waiting = max(waiting-int64(2*share*float64(answered+waiting)), 0)
	}
	answered := to.routes[route].New.Requests - from.routes[route].New.Requests
	return sample{waiting, waiting + answered}, longWaiting > 0
}

// isOldAnswering reports whether waiting requests can be put down to the new side. During a canary either may have
// them, unless the new side gives far less than its share of the answers.
func (h *hearing) isOldAnswering(route Route) bool {
	weight, now, then := int64(h.subject.Canary), h.now().routes[route], h.before(hangTime).routes[route]
	return weight == 0 || now.Old.since(then.Old).Requests*weight > 2*now.New.since(then.New).Requests*(100-weight)
}

// mostHit returns a comparison's own route, or for the total the route that adds most to it.
func (h *hearing) mostHit(c comparison) comparison {
	most, largest := c, math.Inf(-1)
	for _, own := range h.compare(c.test) {
		excess := float64(own.now.hits) - own.before.share()*float64(own.now.size)
		if c.route == "" && own.route != "" && excess > largest {
			most, largest = own, excess
		}
	}
	return most
}

// describe gives the true counts of a comparison.
func (h *hearing) describe(c comparison) string {
	own := h.mostHit(c)
	route, limit := text.Visible(string(own.route)), h.limitOf(own.route)
	if c.sign == Unanswered {
		waiting := h.waitingFor(0, own.route)
		return fmt.Sprintf("%s: %s have had no answer, some for over %s, against %s over %s on the old code", route,
			sample{waiting, waiting + h.now().routes[own.route].New.Requests}, max(c.age, limit), own.before, limit)
	}
	what := map[Sign]string{Failed: "failed", Rejected: "got a 4xx", Slow: "took over " + limit.String()}[c.sign]
	if c.from.at.After(h.first.at) {
		what += " in the last " + h.now().at.Sub(c.from.at).Round(time.Second).String()
	}
	figures := fmt.Sprintf("%s: %s %s, against %s on the old code", route, own.now, what, own.before)
	if own.now != c.now {
		figures += fmt.Sprintf(" (%d of %d on all routes)", c.now.hits, c.now.size)
	}
	return figures
}
