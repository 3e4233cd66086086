// Package judge asks of a release what a client would: does each route answer as it did before? It goes by the
// counters of Fission's routers, and calls nothing.
//
// Each Sign is tested on each route, and on all together. A test may be repeated at every reading without its errors
// adding up. It bets on the answers as they come: the evidence is how much more likely they are under a fixed mixture
// of rates than under the best rates at which the release is not worse. If it is not worse, the evidence is at most a
// martingale that starts at 1, so it reaches 1/α with a probability of α at most, however often it is looked at
// (Ville's inequality). The routes share one α, so more of them do not give more false alarms.
//
// That holds for requests that are independent. Real ones come in crowds: a scanner, a cold start, a database that is
// down. So slowness must also last, rejections must take the place of good answers, and a verdict is only a Charge
// until the old release has had the same clients. The tests measure both sides of that on simulated traffic.
package judge

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
)

// These are logarithms of evidence: of 1/α for an α of 0.0005, and of 20.
const proof, doubt = 7.6, 3.0

// longestDoubt is how many times as long as usual an observation may go on while a release looks worse.
const longestDoubt = 5

// Limits say how much worse a release may be.
type Limits struct {
	// ErrorIncrease is a share of requests, from 0 to 1.
	ErrorIncrease float64
	// Latency is zero if it follows from how fast a route was.
	Latency         time.Duration
	IgnoredStatuses []int
}

// LimitsOf returns those of settings that have their defaults.
func LimitsOf(settings api.Settings) Limits {
	points, _ := strconv.ParseFloat(settings.MaxErrorIncrease, 64) // what is no number allows no increase
	return Limits{
		ErrorIncrease: min(max(points, 0), 100) / 100, Latency: settings.MaxLatency.Duration,
		IgnoredStatuses: settings.IgnoreStatus,
	}
}

// Finding is how bad a release looks.
type Finding int

// The findings, each graver than the one before.
const (
	NoWorse Finding = iota
	// Doubtful means that more requests may show it to be worse.
	Doubtful
	// Passing means that it has been worse, but for too short a time to tell it from a cold start or a scanner.
	Passing
	// FailsAll means that a route has had only a few requests, and has failed them all.
	FailsAll
	Worse
)

// Verdict is the outcome of a comparison.
type Verdict struct {
	Finding
	// Figures says what was seen: on which route, which sign, and how often.
	Figures string
	// Charge is set unless it is NoWorse.
	Charge Charge
}

// Judge holds the new side to a baseline. During a canary it is held to the old side, which has the same outages.
func (w Watch) Judge(baseline Baseline) Verdict {
	h := w.hearing(baseline)
	var worst comparison
	var finding Finding
	for _, t := range h.tests() {
		if !h.mayShow(t.sign) {
			continue
		}
		for _, c := range h.compare(t) {
			enough := proof
			if c.route != "" {
				enough += math.Log(float64(len(h.routes)))
			}
			if found := t.weigh(c, enough); found > finding {
				worst, finding = c, found
			}
		}
	}
	if finding == NoWorse {
		now, before := Failed.in(h.total.New, 0), Failed.in(h.usualTotal, 0)
		return Verdict{Figures: fmt.Sprintf("%s failed, against %s on the old code", now, before)}
	}
	return Verdict{Finding: finding, Figures: h.describe(worst), Charge: h.charge(worst, finding)}
}

// Ends reports whether an observation that has been watched for some time is over, and whether the release goes back.
func (f Finding) Ends(watched, observe time.Duration) (isOver, goesBack bool) {
	switch f {
	case NoWorse:
		return watched >= observe, false
	case Worse:
		return true, true
	}
	isOver = watched >= longestDoubt*observe
	return isOver, isOver && f == FailsAll
}
