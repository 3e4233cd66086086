package judge

import (
	"fmt"
	"math"
)

// sample is so many requests, of which some show a sign.
type sample struct{ hits, size int64 }

func (s sample) plus(other sample) sample { return sample{s.hits + other.hits, s.size + other.size} }

func (s sample) share() float64 { return float64(s.hits) / float64(max(s.size, 1)) }

// cautiousShare is share, pulled towards a half if the sample is small.
func (s sample) cautiousShare() float64 { return float64(s.hits+1) / float64(s.size+2) }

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

// evidenceAbove returns the logarithm of the evidence that the sample's rate is above a given one, or 0.
func (s sample) evidenceAbove(rate float64) float64 {
	if s.share() <= rate {
		return 0
	}
	return s.mixed(1) - s.likelihood(rate)
}

// evidenceOfIncrease is the same for a rate that is more than an allowance above that of an older sample. The best
// rates that deny it are at exactly that distance.
func (s sample) evidenceOfIncrease(older sample, allowance float64) float64 {
	if older.size == 0 || s.share() <= older.share()+allowance {
		return 0
	}
	denial := func(rate float64) float64 { return older.likelihood(rate) + s.likelihood(min(rate+allowance, 1)) }
	low, high := older.share(), s.share()-allowance
	for range 30 { // it is concave
		third := (high - low) / 3
		if denial(low+third) < denial(high-third) {
			low += third
		} else {
			high -= third
		}
	}
	return older.mixed(0) + s.mixed(1) - denial((low+high)/2)
}
