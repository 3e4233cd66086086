package judge

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Baseline is how each route has answered before.
type Baseline map[Route]Usual

// Usual is that of one route.
type Usual struct {
	Counts
	// Rate is in requests a second.
	Rate float64 `json:"rate,omitempty"`
}

// Total returns the sum of all routes.
func (b Baseline) Total() (sum Usual) {
	for _, usual := range b {
		sum = Usual{sum.plus(usual.Counts), sum.Rate + usual.Rate}
	}
	return sum
}

// Over returns the baseline with another's routes where it has none.
func (b Baseline) Over(other Baseline) Baseline {
	both := Baseline{}
	maps.Copy(both, other)
	maps.Copy(both, b)
	return both
}

// On returns the baseline of some routes.
func (b Baseline) On(routes []Route) Baseline {
	some := maps.Clone(b)
	maps.DeleteFunc(some, func(route Route, _ Usual) bool { return !slices.Contains(routes, route) })
	return some
}

// Baseline returns all that the routers have counted of the old side, which has served since some time. A kept one
// stands in where they have forgotten.
func (r Reading) Baseline(s Subject, since time.Time, kept Baseline) Baseline {
	const recentStart = time.Minute
	started := r.At
	for _, router := range r.Routers {
		if router != nil && router.Started.Before(started) {
			started = router.Started
		}
	}
	counted := min(r.At.Sub(since), r.At.Sub(started))
	b := Start{}.Watch().With(s, r).baseline(func(t tally) Counts { return t.Old }, counted)
	for route, usual := range kept {
		if r.At.Sub(started) > recentStart {
			usual.Rate = b[route].Rate
		}
		if usual.Requests > b[route].Requests {
			b[route] = usual
		}
	}
	return b
}

// Record returns what has been seen of the new side, for others to be held to. An earlier baseline stands in for the
// routes that have had few requests.
func (w Watch) Record(earlier Baseline) Baseline {
	const enough = 20
	b := w.baseline(func(t tally) Counts { return t.New }, w.Duration())
	for _, route := range append(slices.Clip(w.subject.Routes), Unrouted) {
		if b[route].Requests < min(earlier[route].Requests, enough) {
			b[route] = earlier[route]
		}
	}
	return b
}

func (w Watch) baseline(side func(tally) Counts, during time.Duration) Baseline {
	b := Baseline{}
	for route, t := range w.now().routes {
		if c := side(t); c.Requests > 0 {
			b[route] = Usual{c, float64(c.Requests) / max(during.Seconds(), 1)}
		}
	}
	return b
}

// Updated returns the baseline in the light of the old side's last moments. If that did worse in those, they replace
// it, so that a release is not blamed for an outage that began before it. Nor is one excused by an outage that is over.
func (b Baseline) Updated(w Watch) Baseline {
	const enoughForAnOutage, enoughForARate = 3, 5
	lately := w.baseline(func(t tally) Counts { return t.Old }, w.Duration())
	ever, now := b.Total().Counts, lately.Total().Counts
	for _, sign := range []Sign{Failed, Rejected, Slow} {
		limit := w.subject.slowLimit(ever)
		s := sign.in(now, limit)
		if s.hits >= enoughForAnOutage && s.evidenceAbove(sign.in(ever, limit).share()) > doubt {
			return lately
		}
	}
	b = b.Over(lately)
	for route, usual := range lately {
		updated, failed := b[route], Failed.in(usual.Counts, 0)
		if usual.Requests >= enoughForARate {
			updated.Rate = max(updated.Rate, usual.Rate)
		}
		if before := Failed.in(updated.Counts, 0); before.share() > 2*failed.cautiousShare() &&
			before.evidenceOfIncrease(failed, 0) > 0 {
			updated.Failed = int64(failed.cautiousShare() * float64(updated.Requests))
		}
		b[route] = updated
	}
	return b
}

// Silence returns how long a function must go without a request, for that to be unusual. It is zero if it has had none.
func (b Baseline) Silence() time.Duration {
	const usualGaps = 5
	if b.Total().Rate == 0 {
		return 0
	}
	return time.Duration(usualGaps / b.Total().Rate * float64(time.Second))
}

// QuietTime returns how long it must, for none to be expected within an observation.
func (b Baseline) QuietTime(observe time.Duration) time.Duration {
	const shortest = 2 * time.Second
	if total := b.Total(); total.Requests < 2 || total.Rate*observe.Seconds() < 1 {
		return shortest
	}
	return max(shortest, min(b.Silence(), observe))
}

// Describe says how many of all requests some routes have had, or returns "" if they have had none.
func (b Baseline) Describe(routes []Route) string {
	var names []string
	s := sample{size: b.Total().Requests}
	for _, route := range routes {
		if b[route].Requests > 0 {
			names, s.hits = append(names, text.Visible(string(route))), s.hits+b[route].Requests
		}
	}
	if names == nil {
		return ""
	}
	return fmt.Sprintf("%s, which had %s", text.List(names), s)
}
