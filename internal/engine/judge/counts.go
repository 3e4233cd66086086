package judge

import (
	"math"
	"strings"
	"time"
)

// Route is a method and a path, as in "GET /orders". The routers' counters tell no hosts apart.
type Route string

// Unrouted is that of all the calls that no HTTPTrigger takes.
const Unrouted Route = "cron and queue calls"

// RouteOf drops a final slash, since the router counts a prefix both with and without one.
func RouteOf(method, path string) Route {
	if path == "" {
		return Unrouted
	}
	return Route(method + " /" + strings.Trim(path, "/"))
}

// bounds returns those of the router's histogram, in seconds.
func bounds() [11]float64 {
	return [...]float64{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10}
}

// Counts sums up some answers.
type Counts struct {
	Requests int64 `json:"requests,omitempty"`
	// Failed counts the statuses 429, and 499 and above. Rejected counts the others from 400 on.
	Failed   int64 `json:"failed,omitempty"`
	Rejected int64 `json:"rejected,omitempty"`
	// Seconds is the time that all took until their headers. Slower counts those that took over each of the bounds.
	Seconds float64   `json:"seconds,omitempty"`
	Slower  [11]int64 `json:"slower,omitzero"`
}

func (c Counts) plus(other Counts) Counts { return c.adding(1, other) }

// since returns what has been counted after an earlier reading. Counters that have started anew count whole.
func (c Counts) since(earlier Counts) Counts {
	if c.Requests < earlier.Requests {
		return c
	}
	return c.adding(-1, earlier)
}

func (c Counts) adding(times int64, other Counts) Counts {
	c.Requests += times * other.Requests
	c.Failed += times * other.Failed
	c.Rejected += times * other.Rejected
	c.Seconds += float64(times) * other.Seconds
	for i, count := range other.Slower {
		c.Slower[i] += times * count
	}
	return c
}

// atTheirMean returns the counts as if each answer had taken as long as the others.
func (c Counts) atTheirMean() Counts {
	for i, bound := range bounds() {
		if c.Slower[i] = 0; c.Seconds > bound*float64(c.Requests) {
			c.Slower[i] = c.Requests
		}
	}
	return c
}

// usualTime returns the mean, or the bound that half were within if a few cold starts have raised the mean over that.
func (c Counts) usualTime() time.Duration {
	seconds := c.Seconds / float64(max(c.Requests, 1))
	for i, bound := range bounds() {
		if 2*c.Slower[i] < c.Requests {
			seconds = min(seconds, bound)
			break
		}
	}
	return time.Duration(seconds * float64(time.Second))
}

// slowerThan counts the answers that took over a limit. That may lie inside a bucket. Some of that bucket's answers are
// then known to be slow if all together took longer than they could have without.
func (c Counts) slowerThan(duration time.Duration) int64 {
	limit, inLowerBuckets, left := duration.Seconds(), 0.0, c.Requests
	for i, bound := range bounds() {
		inBucket := left - c.Slower[i]
		switch {
		case bound < limit:
			inLowerBuckets, left = inLowerBuckets+float64(inBucket)*bound, c.Slower[i]
		case bound == limit, c.Slower[i] > 0: // which may have taken any time
			return c.Slower[i]
		default:
			excess := c.Seconds - inLowerBuckets - float64(inBucket)*limit
			return min(max(int64(math.Ceil(excess/(bound-limit)-1e-6)), 0), inBucket)
		}
	}
	if c.Seconds-inLowerBuckets > float64(left)*limit { // the last bucket has no bound, so its mean must do
		return left
	}
	return 0
}
