package judge

import (
	"math"
	"time"
)

// Sign is a way in which a request goes badly.
type Sign string

// The signs.
const (
	Failed   Sign = "failed"
	Rejected Sign = "rejected"
	Slow     Sign = "slow"
	// Unanswered is that of a request which is still waiting, and has been for longer than a Slow one takes.
	Unanswered Sign = "unanswered"
)

const (
	// ordinaryShare is how often a sign may show without any baseline to excuse it.
	ordinaryShare = 0.1
	// slowShare is how many answers may be slower than the 95th percentile.
	slowShare = 0.05
	// hangTime is the longest that all first requests may take. lastingTime is how long they may be slow or rejected.
	hangTime, lastingTime = 3500 * time.Millisecond, 8 * time.Second
)

// in returns how many of some answers show the sign. One that is Slow has been Unanswered.
func (s Sign) in(c Counts, slowLimit time.Duration) sample {
	switch s {
	case Failed:
		return sample{c.Failed, c.Requests}
	case Rejected:
		return sample{c.Rejected, c.Requests - c.Failed}
	}
	return sample{c.slowerThan(slowLimit), c.Requests}
}

// slowLimit returns the time over which an answer is Slow, on a route that has had some answers before.
func (l Limits) slowLimit(before Counts) time.Duration {
	if l.Latency > 0 {
		return l.Latency
	}
	return max(time.Second, 10*before.usualTime()).Round(100 * time.Millisecond)
}

// test looks for a sign in the requests since a moment.
type test struct {
	sign Sign
	from moment
	// age is how long some of the Unanswered requests must have waited.
	age   time.Duration
	weigh func(_ comparison, enough float64) Finding
}

// tests returns them all. Of two that find the same, the first is reported. A sign that must show in most requests is
// also looked for in the last seconds alone, since it may begin late.
func (h *hearing) tests() []test {
	tests := []test{
		{Failed, h.first, 0, h.weighFailures},
		{Unanswered, h.before(hangTime), hangTime, h.weighHang},
		{Unanswered, h.first, memory, h.weighPartialHang},
		{Rejected, h.first, 0, h.weighRejections},
		{Rejected, h.before(lastingTime), 0, h.weighRejections},
	}
	if h.subject.Latency > 0 {
		return append(tests, test{Slow, h.first, 0, h.weighPercentile})
	}
	return append(tests, test{Slow, h.first, 0, h.weighSlowness}, test{Slow, h.before(lastingTime), 0, h.weighSlowness})
}

func byEvidence(evidence, enough float64) Finding {
	switch {
	case evidence > enough:
		return Worse
	case evidence > doubt:
		return Doubtful
	}
	return NoWorse
}

// weighFailures also holds a release to an ordinary share, since a small baseline can never prove it worse.
func (h *hearing) weighFailures(c comparison, enough float64) Finding {
	allowance, usual := h.subject.ErrorIncrease, max(c.before.share(), Failed.in(h.usualTotal, 0).share())
	found := byEvidence(max(c.now.evidenceOfIncrease(c.before, allowance),
		c.now.evidenceAbove(max(ordinaryShare, 2*usual)+allowance)), enough)
	if usual+allowance > 0.5 {
		return found
	}
	return max(found, h.weighAll(c, usual))
}

// weighAll finds a sign in every request, however few there are.
func (h *hearing) weighAll(c comparison, usual float64) Finding {
	const unlikely = 0.003
	usual = max(usual, min(ordinaryShare, sample{0, h.usualTotal.Requests}.cautiousShare()))
	switch {
	case c.now.hits < c.now.size:
		return NoWorse
	case math.Pow(usual, float64(c.now.hits)) <= unlikely:
		return FailsAll
	}
	return Doubtful
}

// weighHang finds a route on which requests go in, and hardly any come out.
func (h *hearing) weighHang(c comparison, enough float64) Finding {
	if c.now.share() <= 0.5 || c.before.share() > 0.5 {
		return NoWorse
	}
	if !c.hasWaited {
		return Doubtful
	}
	return max(Doubtful, h.weighPartialHang(c, enough))
}

// weighPartialHang does not wait for the requests that hang to time out, which may be after the observation.
func (h *hearing) weighPartialHang(c comparison, enough float64) Finding {
	if !c.hasWaited {
		return NoWorse
	}
	return byEvidence(c.now.evidenceAbove(max(ordinaryShare, 2*c.before.cautiousShare())), enough)
}

// weighMajority finds a sign in over half of the requests that did not show it before.
func weighMajority(c comparison, enough float64) Finding {
	found := byEvidence(c.now.evidenceAbove((1+c.before.cautiousShare())/2), enough)
	if c.now.hits == c.now.size && c.now.hits > 1 && c.before.share() < 0.5 {
		return max(found, Doubtful)
	}
	return found
}

// weighRejections lets a scanner be: it adds rejected requests, and takes no good ones away.
func (h *hearing) weighRejections(c comparison, enough float64) Finding {
	const enoughToMiss = 10
	found, good := weighMajority(c, enough), float64(c.now.size-c.now.hits)
	switch {
	case c.route == Unrouted && c.before.share() < 0.5: // which no scanner reaches
		return max(found, h.weighAll(c, c.before.share()))
	case good > 0 && 2*good > c.expectedGood:
		return NoWorse
	case found == Worse && c.expectedGood < enoughToMiss && !h.hasRejectedAllAlong(c):
		return Passing
	}
	return found
}

// hasRejectedAllAlong is for clients that are busier than the baseline says. They have been there since the move.
func (h *hearing) hasRejectedAllAlong(c comparison) bool {
	all := h.count(Rejected, c.route, h.first, h.now())
	lately := h.count(Rejected, c.route, h.before(lastingTime/2), h.now())
	return all.hits == all.size && h.hasLasted(c) &&
		float64(all.hits)/h.Duration().Seconds() >= 0.8*float64(lately.hits)/(lastingTime/2).Seconds()
}

func (h *hearing) weighSlowness(c comparison, enough float64) Finding {
	found := weighMajority(c, enough)
	if found == Worse && !h.hasLasted(c) {
		return Passing
	}
	return found
}

// weighPercentile is for maxLatency. A route that was over it before must have got slower.
func (h *hearing) weighPercentile(c comparison, enough float64) Finding {
	evidence := c.now.evidenceAbove(slowShare)
	if c.before.share() > slowShare {
		evidence = min(evidence, c.now.evidenceOfIncrease(c.before, 0))
	}
	return byEvidence(evidence, enough)
}

// hasLasted reports whether most requests show a sign now, and most did some seconds ago.
func (h *hearing) hasLasted(c comparison) bool {
	const now = 2 * time.Second
	then := h.before(lastingTime - now)
	isMost := func(from, to moment) bool { return h.count(c.sign, c.route, from, to).share() > 0.5 }
	return h.Duration() >= lastingTime && isMost(c.from, then) && isMost(then, h.now()) &&
		isMost(h.before(now), h.now())
}
