package judge

import (
	"net/http"
	"slices"
	"time"

	"github.com/fission-krm/fission-krm/internal/fission"
)

// Inspection is a short look at a release that serves: at all that the routers have counted of it, and if that looks
// bad or requests are waiting, at its next seconds too.
type Inspection struct {
	// Throttled counts its 429s, unless those are ignored.
	Throttled int64

	baseline     Baseline
	ever, lately Watch
}

// Inspect begins one. The arguments are those of Baseline. No baseline excuses more than a few failures here, since a
// release is not well for being as broken as the last.
func (r Reading) Inspect(s Subject, since time.Time, kept Baseline) Inspection {
	const toleratedShare = 0.05
	i := Inspection{
		baseline: r.Baseline(s, since, kept), ever: Start{At: since}.Watch().With(s, r),
		lately: r.StartOf(s).Watch().With(s, r),
	}
	for route, usual := range i.baseline {
		usual.Failed = min(usual.Failed, int64(toleratedShare*float64(usual.Requests)))
		i.baseline[route] = usual
	}
	for _, router := range r.Routers {
		if router == nil || slices.Contains(s.IgnoredStatuses, http.StatusTooManyRequests) {
			continue
		}
		id := fission.ID{Kind: fission.Function, Namespace: s.Namespace, Name: s.New[0].Function}
		for _, series := range router.Functions[id] {
			if series.Status == http.StatusTooManyRequests {
				i.Throttled += series.Requests
			}
		}
	}
	return i
}

// With returns the inspection after another reading.
func (i Inspection) With(r Reading) Inspection {
	i.ever, i.lately = i.ever.With(i.ever.subject, r), i.lately.With(i.ever.subject, r)
	return i
}

// Answers returns all of the release's.
func (i Inspection) Answers() Counts { return i.ever.Answers() }

// IsDone reports whether more readings are unlikely to change its Trouble.
func (i Inspection) IsDone() bool {
	const shortest, longest = 2 * time.Second, lastingTime + 2*time.Second
	h, looked := i.ever.hearing(i.baseline), i.lately.Duration()
	if looked < shortest {
		return looked == 0 && !slices.ContainsFunc([]Sign{Failed, Rejected, Slow, Unanswered}, h.mayShow)
	}
	finding := i.lately.Judge(i.baseline).Finding
	if looked >= longest || finding >= FailsAll {
		return true
	}
	if figures, mayClear := i.earlierTrouble(); figures != "" {
		return !mayClear
	}
	return finding == NoWorse && !slices.ContainsFunc(h.routes, i.mayBePilingUp)
}

// mayBePilingUp is true of a route with waiting requests, until it is seen to answer far faster than they grow. That
// takes only the first reading and the last, so it holds however few have come between.
func (i Inspection) mayBePilingUp(route Route) bool {
	now := i.lately.now().routes[route]
	return now.Load.Waiting > 0 && float64(i.lately.waitingFor(0, route)) >= ordinaryShare*float64(now.New.Requests)
}

// Trouble returns the figures of what is wrong, or "".
func (i Inspection) Trouble() string {
	if figures, _ := i.earlierTrouble(); figures != "" {
		return figures
	}
	if lately := i.lately.Judge(i.baseline); lately.Finding >= FailsAll {
		return lately.Figures
	}
	return ""
}

// earlierTrouble is that of all the release's requests, unless the route's latest show that it is past.
func (i Inspection) earlierTrouble() (figures string, mayClear bool) {
	const enoughToClear = 15
	ever, all, h := i.ever.Judge(i.baseline), i.ever.Answers(), i.lately.hearing(i.baseline)
	isBad := ever.Finding >= FailsAll || ever.Finding == Passing && ever.Charge.Sign == Slow ||
		ever.Finding == Doubtful && all.Failed == all.Requests && all.Failed > 0
	if !isBad {
		return "", false
	}
	sign, route := ever.Charge.Sign, ever.Charge.Route
	latest := h.count(sign, route, h.first, h.now())
	if sign == Unanswered { // unless more join them, those may be of a release that was rolled back
		joined := sample{h.waitingFor(h.limitOf(route), route), latest.size}
		if joined.share() <= ordinaryShare {
			return "", false
		}
		return ever.Figures, false
	}
	if latest.size >= enoughToClear && latest.hits == 0 {
		return "", false
	}
	return ever.Figures, latest.size > 0 && latest.hits == 0
}
