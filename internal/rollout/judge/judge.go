// Package judge compares how two Functions answer real requests, by the counters of Fission's routers.
//
// The test may be repeated at every reading without its errors adding up. It bets on the answers as they come: the
// evidence is how much more likely they are under a fixed mixture of error rates than under the best rates at which
// the new Function is not worse. If it is not worse, the evidence is at most a martingale that starts at 1, so it
// reaches 1/α with a probability of α at most, however often it is looked at (Ville's inequality).
package judge

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/fission-krm/fission-krm/internal/rollout/api"
)

const (
	// falseVerdicts bounds the share of good releases that each of the two tests turns back.
	falseVerdicts = 0.0005
	// slowShare is how many answers may be slower than the 95th percentile.
	slowShare = 0.05
	// Fewer requests than smallBaseline may never give enough evidence. Then clearFailures are enough, if
	// they are most.
	smallBaseline, clearFailures = 10, 10
	// outageFailures is how many it takes to tell an outage from a stray error.
	outageFailures = 3
)

// Limits say how much worse a release may be.
type Limits struct {
	// ErrorIncrease is a share of requests, from 0 to 1.
	ErrorIncrease float64
	// Latency is zero if it is not judged.
	Latency time.Duration
}

// LimitsOf returns those of settings that have their defaults.
func LimitsOf(settings api.Settings) Limits {
	points, _ := strconv.ParseFloat(settings.MaxErrorIncrease, 64) // what is no number allows no increase
	return Limits{ErrorIncrease: min(max(points, 0), 100) / 100, Latency: settings.MaxLatency.Duration}
}

// Verdict is the outcome of a comparison.
type Verdict struct {
	// IsWorse means that the evidence is enough. LooksWorse means that more requests may bring it.
	IsWorse, LooksWorse bool
	// Figures says what was seen.
	Figures string
}

// Compare judges the answers of a new Function by those of the old one.
func Compare(older, newer Counts, limits Limits) Verdict {
	enough := -math.Log(falseVerdicts)
	failed, failedBefore := sample{newer.Failed, newer.Requests}, sample{older.Failed, older.Requests}
	verdict := Verdict{
		LooksWorse: failed.share() > failedBefore.share()+limits.ErrorIncrease,
		Figures:    fmt.Sprintf("%s failed, against %s on the old code", failed, failedBefore),
	}
	isClear := failedBefore.size < smallBaseline && failedBefore.share() < 0.5 &&
		failed.hits >= clearFailures && failed.share() > 0.5
	verdict.IsWorse = verdict.LooksWorse &&
		(isClear || failedBefore.size > 0 && evidenceOfIncrease(failedBefore, failed, limits.ErrorIncrease) > enough)
	slow, slowBefore := slowSample(newer), slowSample(older)
	looksSlow := limits.Latency > 0 && slow.share() > max(slowShare, slowBefore.share())
	if verdict.IsWorse || !looksSlow {
		return verdict
	}
	return Verdict{
		IsWorse: slow.mixed(1)-slow.likelihood(slowShare) > enough &&
			(slowBefore.share() <= slowShare || evidenceOfIncrease(slowBefore, slow, 0) > enough),
		LooksWorse: true,
		Figures:    fmt.Sprintf("%s took over %s, against %s on the old code", slow, limits.Latency, slowBefore),
	}
}

// Baseline chooses what to hold a new Function to: all that is known of the old one, or its last moments if it did
// worse then. So a fix is not blamed for an outage that began before it.
func Baseline(ever, lately Counts) Counts {
	isWorse := (sample{lately.Failed, lately.Requests}).share() > (sample{ever.Failed, ever.Requests}).share()
	if isWorse && lately.Failed >= outageFailures {
		return lately
	}
	return ever
}

// sample is so many requests, of which some were bad.
type sample struct{ hits, size int64 }

func slowSample(c Counts) sample {
	return sample{min(max(c.Slow+max(c.AlsoSlow, 0), 0), c.Requests), c.Requests}
}

func (s sample) share() float64 { return float64(s.hits) / float64(max(s.size, 1)) }

func (s sample) String() string { return fmt.Sprintf("%d of %d requests", s.hits, s.size) }

// likelihood returns the logarithm of the sample's probability at one rate.
func (s sample) likelihood(rate float64) (sum float64) {
	if s.hits > 0 {
		sum += float64(s.hits) * math.Log(rate)
	}
	if s.hits < s.size {
		sum += float64(s.size-s.hits) * math.Log1p(-rate)
	}
	return sum
}

// mixed is likelihood for a mixture of rates. Half its weight is on one rate, at which it learns fastest: that an old
// Function never fails, or that a new one always does. The rest is Jeffreys' prior.
func (s sample) mixed(likeliest float64) float64 {
	logGamma := func(x float64) float64 {
		value, _ := math.Lgamma(x)
		return value
	}
	spread := logGamma(float64(s.hits)+0.5) + logGamma(float64(s.size-s.hits)+0.5) - logGamma(float64(s.size)+1) -
		math.Log(math.Pi)
	point := s.likelihood(likeliest)
	larger := max(spread, point)
	return larger + math.Log((math.Exp(spread-larger)+math.Exp(point-larger))/2)
}

// evidenceOfIncrease returns the logarithm of the evidence that the newer rate is more than an allowance above the
// older. The newer sample must look so, which puts the best rates that deny it at exactly that distance.
func evidenceOfIncrease(older, newer sample, allowance float64) float64 {
	denial := func(rate float64) float64 { return older.likelihood(rate) + newer.likelihood(min(rate+allowance, 1)) }
	low, high := 0.0, 1-allowance
	for range 60 { // it is concave
		third := (high - low) / 3
		if denial(low+third) < denial(high-third) {
			low += third
		} else {
			high -= third
		}
	}
	return older.mixed(0) + newer.mixed(1) - denial((low+high)/2)
}
