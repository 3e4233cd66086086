package judge

import "time"

// This file checks a verdict. The old release has the traffic back, and is the new side of another Watch.

const (
	// A review takes between these two times.
	shortestReview, longestReview = 2 * time.Second, 30 * time.Second
	// calmTime is how long the old release must do well, for an outage to be over.
	calmTime = 5 * time.Second
	// lastingChange is when a sign that the old release shows too is taken for how things are now.
	lastingChange = time.Minute
	// MostRetries is how often a release is tried again.
	MostRetries = 3
)

// Charge is what a release was turned back for.
type Charge struct {
	Sign  Sign  `json:"sign"`
	Route Route `json:"route"`
	// Share is that of the route's Requests that showed the sign. They came at a Rate, for each second.
	Share    float64 `json:"share"`
	Requests int64   `json:"requests"`
	Rate     float64 `json:"rate"`
	// IsSudden means that the release did well at first.
	IsSudden bool `json:"isSudden,omitempty"`
}

func (h *hearing) charge(c comparison, finding Finding) Charge {
	own := h.mostHit(c)
	return Charge{
		Sign: c.sign, Route: own.route, Share: own.now.share(), Requests: own.now.size,
		Rate:     float64(own.now.size) / max(h.now().at.Sub(c.from.at).Seconds(), 1),
		IsSudden: finding >= FailsAll && (h.isSudden(own) || h.isSudden(c)),
	}
}

// isSudden looks for a moment before which the answers were as usual, and after which they are clearly not. If nobody
// has looked for a while, there may have been one.
func (h *hearing) isSudden(c comparison) bool {
	whole, usual := h.count(c.sign, c.route, h.first, h.now()), c.before.share()
	if c.sign == Unanswered {
		whole = whole.plus(sample{c.now.hits, c.now.hits})
	}
	if unseen := h.now().at.Sub(h.before(time.Nanosecond).at); unseen > lastingTime && whole.hits < whole.size {
		return true
	}
	for _, m := range h.moments {
		early := h.count(c.sign, c.route, h.first, m)
		for route, t := range m.routes {
			if c.sign == Unanswered && (c.route == "" || c.route == route) {
				early = early.plus(sample{t.Load.Waiting, t.Load.Waiting})
			}
		}
		late := sample{whole.hits - early.hits, whole.size - early.size}
		hadExcess := float64(early.hits)-usual*float64(early.size) > float64(late.hits)/2
		if m.at.Sub(h.first.at) >= time.Second && early.hits < early.size && !hadExcess &&
			(late.share() >= 0.75 || late.evidenceOfIncrease(early, 0) > doubt) {
			return true
		}
	}
	return false
}

// Review is what has become of a Charge.
type Review string

// The outcomes. All but the first two mean that the release is to be tried again.
const (
	Open      Review = ""
	Confirmed Review = "confirmed"
	// Outside means that the old release shows the sign too.
	Outside Review = "outside"
	// Unproven means that it does not, and that an outage may have ended just before it could.
	Unproven Review = "unproven"
)

// Review looks at the answers of the old release. retries counts how often the other has been tried again already.
func (w Watch) Review(charge Charge, baseline Baseline, retries int) Review {
	const enoughEvidence, enoughAnswers = 4.6, 20 // the first is the logarithm of 100
	h := w.hearing(baseline)
	own, _ := h.trouble(charge, charge.Route, h.first)
	if retries >= MostRetries {
		return Confirmed
	}
	for _, route := range []Route{charge.Route, ""} {
		if now, usual := h.trouble(charge, route, h.first); now.evidenceAbove(usual) > enoughEvidence {
			return Outside
		}
	}
	isOver := w.Duration() >= longestReview ||
		w.Duration() >= shortestReview && own.size >= min(max(charge.Requests, 3), enoughAnswers) && own.hits == 0
	hasCrowdLeft := float64(own.size+1) < charge.Rate*w.Duration().Seconds()/4
	switch {
	case !isOver && (w.Duration() < shortestReview || own.size < max(charge.Requests, enoughAnswers)):
		return Open
	case own.share() >= 0.75*charge.Share && own.hits > 0:
		return Outside
	case retries == 0 && (charge.IsSudden || charge.Sign == Rejected && hasCrowdLeft):
		return Unproven
	}
	return Confirmed
}

// trouble counts the requests since a moment that show the sign of a charge, and returns the share that would be usual.
// A request that hangs may end either slow or failed.
func (h *hearing) trouble(charge Charge, route Route, from moment) (now sample, usual float64) {
	const rarest = 0.005
	signs, before := []Sign{charge.Sign}, h.usual[route].Counts
	if route == "" {
		before = h.usualTotal
	}
	if charge.Sign == Unanswered {
		signs = []Sign{Slow, Failed}
	}
	for _, sign := range signs {
		s := h.count(sign, route, from, h.now())
		now = sample{max(now.hits, s.hits), max(now.size, s.size)}
		usual = max(usual, sign.in(before, h.limitOf(charge.Route)).cautiousShare())
	}
	if now.size == 0 && charge.Sign == Unanswered {
		waiting := h.waitingFor(max(hangTime, h.limitOf(charge.Route)), charge.Route)
		now = sample{waiting, waiting}
	}
	return now, max(usual, rarest)
}

// Recovery returns the baseline for the next trial of a release whose Charge was not Confirmed, once it is time for
// that. While the old release fails most of its requests, a trial could show nothing.
func (w Watch) Recovery(charge Charge, baseline Baseline, review Review) (_ Baseline, isTime bool) {
	h := w.hearing(baseline)
	isCalm, isDown := w.Duration() >= calmTime, false
	for _, route := range []Route{charge.Route, ""} {
		now, usual := h.trouble(charge, route, h.before(calmTime))
		isCalm = isCalm && now.share() <= min(2*usual, (1+usual)/2, charge.Share/2)
		isCalm = isCalm && (route != "" || now.size > 0 || review == Unproven)
		now, _ = h.trouble(charge, route, h.first)
		isDown = isDown || now.share() > 0.5 && (charge.Sign == Failed || charge.Sign == Unanswered)
	}
	if !isCalm && w.Duration() >= lastingChange && !isDown {
		return w.Record(baseline), true
	}
	return baseline, isCalm
}

// Reversed returns the subject of a review.
func (s Subject) Reversed() Subject {
	s.New, s.Old, s.Canary = s.Old, s.New, 0
	return s
}
