package judge_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/support/parallel"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// This file measures how often good releases are turned back, and how soon bad ones. The manual has both tables.

var seed = flag.Uint64("seed", 0, "play other releases than those of the manual's tables")

// sameForBoth is a function whose releases answer alike: within 20 to 60 ms, and some with a 500.
func sameForBoth(random *rand.Rand, routes int, rate, background float64) traffic {
	t := traffic{rate: rate, history: min(3600, 3000/rate), shares: make([]float64, routes)}
	var sum float64
	for i := range t.shares {
		sum += 1 / float64(i+1)
	}
	for i := range t.shares {
		t.shares[i] = 1 / float64(i+1) / sum
	}
	t.answer = func(request) answer {
		a := answer{http.StatusOK, 0.02 + 0.04*random.Float64()}
		if random.Float64() < background {
			a.status = http.StatusInternalServerError
		}
		return a
	}
	return t
}

// change lets some answers be others.
func (t *traffic) change(edit func(request, *answer)) {
	before := t.answer
	t.answer = func(r request) answer {
		a := before(r)
		edit(r, &a)
		return a
	}
}

func between(random *rand.Rand, low, high float64) float64 { return low + (high-low)*random.Float64() }

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

type circumstance struct {
	name string
	add  func(*traffic, *rand.Rand)
}

func circumstances() []circumstance {
	return []circumstance{
		{"Nothing more", func(*traffic, *rand.Rand) {}},
		{"Bursts of 20 times the rate", func(t *traffic, random *rand.Rand) {
			period, phase := between(random, 5, 60), random.Float64()
			t.rate, t.history = min(t.rate, 200), max(t.history, 15)
			t.surge = func(at float64) float64 {
				if _, part := math.Modf(1000 + at/period + phase); part < 0.04 {
					return 20
				}
				return 0.2
			}
		}},
		{"Steady 404s and 429s, up to 60% and 30% of a route", func(t *traffic, random *rand.Rand) {
			var missing, throttled []float64
			for range t.shares {
				missing = append(missing, oneOf(random, 0, between(random, 0, 0.6)))
				throttled = append(throttled, oneOf(random, 0, between(random, 0, 0.3)))
			}
			t.change(func(r request, a *answer) {
				if draw := random.Float64(); draw < throttled[r.route] {
					a.status = http.StatusTooManyRequests
				} else if draw < throttled[r.route]+missing[r.route] {
					a.status = http.StatusNotFound
				}
			})
		}},
		{"A scanner starts: 1 to 100 404s a second, for 2 s to 5 minutes", func(t *traffic, random *rand.Rand) {
			start, lasts := between(random, 0, 60), 2*math.Pow(150, random.Float64())
			rate := math.Pow(100, random.Float64())
			t.scan = func(at float64) float64 {
				if at < start || at > start+lasts {
					return 0
				}
				return rate
			}
			t.change(func(r request, a *answer) {
				if r.isScanner {
					a.status = http.StatusNotFound
				}
			})
		}},
		{"The first requests take up to 3 s", func(t *traffic, random *rand.Rand) {
			loadTime, pods, firstAt := between(random, 1, 3), 1+random.IntN(5), 0.0
			t.change(func(r request, a *answer) {
				if r.isNew && r.ordinal == 0 {
					firstAt = r.at
				}
				if r.isNew && r.ordinal < pods {
					a.seconds = loadTime
				} else if r.isNew {
					a.seconds = max(a.seconds, firstAt+loadTime-r.at)
				}
			})
		}},
		{"Long polls of up to 30 s, on all or some requests of a route", func(t *traffic, random *rand.Rand) {
			route, share := random.IntN(len(t.shares)), oneOf(random, 1, random.Float64())
			shortest := oneOf(random, 0.0, 30)
			t.history = max(t.history, 40)
			t.change(func(r request, a *answer) {
				if r.route == route && random.Float64() < share {
					a.seconds = between(random, shortest, 30)
				}
			})
		}},
		{"Streams of up to 10 minutes, whose rate triples at the move", func(t *traffic, random *rand.Rand) {
			t.streamTime, t.rate = between(random, 5, 600), min(t.rate, 300)
			t.surge = func(at float64) float64 { return map[bool]float64{true: 1, false: 3}[at < 0] }
		}},
		{"A dependency fails or hangs for 1 to 10 s", func(t *traffic, random *rand.Rand) {
			start := between(random, 0, 60)
			end, hangs, lastRoute := start+between(random, 1, 10), oneOf(random, true, false), oneOf(random, 0, 20)
			t.change(func(r request, a *answer) {
				switch {
				case r.at < start || r.at > end || r.route > lastRoute:
				case hangs:
					a.seconds += end - r.at
				default:
					a.status = http.StatusInternalServerError
				}
			})
		}},
	}
}

// play returns the outcomes of so many releases, each with a generator of its own.
func play(count, row int, draw func(*rand.Rand) traffic) []outcome {
	outcomes := make([]outcome, count)
	_ = parallel.Limit(4, count, func(i int) error {
		random := rand.New(rand.NewPCG(*seed<<8+uint64(row), uint64(i)))
		outcomes[i] = draw(random).release(random)
		return nil
	})
	return outcomes
}

func assertInManual(t *testing.T, table string) {
	t.Helper()
	t.Log("\n" + table)
	page, err := os.ReadFile(testkit.Checkout("docs/judge.md"))
	require.NoError(t, err)
	if *seed == 0 && playedOneIn == 1 {
		assert.Contains(t, string(page), table)
	}
}

func TestUnderOneGoodReleaseInAThousandIsTurnedBack(t *testing.T) {
	const releases = 1500 / playedOneIn
	var table string
	var turnedBack int
	for row, c := range circumstances() {
		var retried, lost int
		for i, o := range play(releases, row, func(random *rand.Rand) traffic {
			rate := math.Pow(10, between(random, -2, 3))
			traffic := sameForBoth(random, 1+random.IntN(20), rate, oneOf(random, 0, 0.001, 0.01, 0.05))
			traffic.canary = oneOf(random, 0, 0, 0, 10, 50)
			c.add(&traffic, random)
			return traffic
		}) {
			if !o.isShipped {
				t.Logf("%s, release %d, after %.2f s: %s", c.name, i, o.backAt, o.first.Figures)
				lost++
			} else if o.verdicts > 0 {
				retried++
			}
		}
		table, turnedBack = table+fmt.Sprintf("| %s | %d | %d |\n", c.name, lost, retried), turnedBack+lost
	}
	assert.Less(t, 1000*turnedBack, max(releases*len(circumstances()), 2000))
	assertInManual(t, table)
}

// fault is a bad release, at ten requests a second on one route unless it says otherwise.
type fault struct {
	name string
	add  func(*traffic, *rand.Rand)
	// The 95th percentile must be within these, if they are set. requests counts those of the last route.
	seconds  float64
	requests int
}

// breaking returns a fault of the new release's last route.
func breaking(edit func(request, *answer)) func(*traffic, *rand.Rand) {
	return func(t *traffic, _ *rand.Rand) {
		t.change(func(r request, a *answer) {
			if r.isNew && r.route == len(t.shares)-1 {
				edit(r, a)
			}
		})
	}
}

func failing(share, background float64) func(*traffic, *rand.Rand) {
	return func(t *traffic, random *rand.Rand) {
		*t = sameForBoth(random, 1, t.rate, background)
		breaking(func(_ request, a *answer) {
			if a.status = http.StatusOK; random.Float64() < share {
				a.status = http.StatusInternalServerError
			}
		})(t, random)
	}
}

func with(adjust func(*traffic), add func(*traffic, *rand.Rand)) func(*traffic, *rand.Rand) {
	return func(t *traffic, random *rand.Rand) {
		add(t, random)
		adjust(t)
	}
}

func faults() []fault {
	fails := breaking(func(_ request, a *answer) { a.status = http.StatusInternalServerError })
	hangs := breaking(func(_ request, a *answer) { a.seconds = math.Inf(1) })
	amongTwenty := func(t *traffic) { t.shares = append(slices.Repeat([]float64{0.98 / 19}, 19), 0.02) }
	every := func(seconds float64) func(*traffic) {
		return func(t *traffic) { t.rate, t.isRegular, t.history = 1/seconds, true, 120 }
	}
	return []fault{
		{"Fails every request", fails, 1, 0},
		{"Fails half", failing(0.5, 0), 0, 30},
		{"Fails a tenth", failing(0.1, 0), 60, 0},
		{"Fails a fifth, where the old one fails 5%", failing(0.2, 0.05), 60, 0},
		{"Fails 40%, with no baseline", with(func(t *traffic) { t.history = -2 }, failing(0.4, 0)), 15, 0},
		{"Fails one of 20 routes, which has 2% of the requests", with(amongTwenty, fails), 0, 5},
		{"Fails every request, at one in 5 s", with(every(5), fails), 60, 0},
		{"The same, at one in 14 s", with(every(14), fails), 60, 0},
		{"Fails every request after 30 s", breaking(func(r request, a *answer) {
			if r.at > 30 {
				a.status = http.StatusInternalServerError
			}
		}), 35, 0},
		{"Never answers", hangs, 5, 0},
		{"Never answers POST, a third of the requests", with(func(t *traffic) { t.shares = []float64{2. / 3, 1. / 3} }, hangs), 5, 0},
		{"Never answers, as a canary of 50%", with(func(t *traffic) { t.canary = 50 }, hangs), 5, 0},
		{"Never answers a third of one route's requests", breaking(func(r request, a *answer) {
			if r.ordinal%3 == 0 {
				a.seconds = math.Inf(1)
			}
		}), 45, 0},
		{"Answers 401", breaking(func(_ request, a *answer) { a.status = http.StatusUnauthorized }), 0, 30},
		{"Takes 8 s", breaking(func(_ request, a *answer) { a.seconds = 8 }), 10, 0},
		{"Takes 2 s", breaking(func(_ request, a *answer) { a.seconds = 2 }), 10, 0},
	}
}

// percentiles returns the median and the 95th. A release that has shipped counts as infinite.
func percentiles(outcomes []outcome, of func(outcome) float64) (median, high float64) {
	var values []float64
	for _, o := range outcomes {
		if values = append(values, math.Inf(1)); !o.isShipped {
			values[len(values)-1] = of(o)
		}
	}
	slices.Sort(values)
	return values[len(values)/2], values[len(values)*95/100]
}

func onLastRoute(o outcome) float64 { return float64(o.gotByThen[len(o.gotByThen)-1]) }

func TestHowSoonEachFaultIsCaught(t *testing.T) {
	var table string
	for row, f := range faults() {
		outcomes := play(200, row, func(random *rand.Rand) traffic {
			traffic := sameForBoth(random, 1, 10, 0)
			f.add(&traffic, random)
			return traffic
		})
		seconds, mostSeconds := percentiles(outcomes, func(o outcome) float64 { return o.backAt + routerLag })
		requests, mostRequests := percentiles(outcomes, onLastRoute)
		table += fmt.Sprintf("| %s | %.1f, %.1f | %.0f, %.0f |\n", f.name, seconds, mostSeconds, requests, mostRequests)
		t.Log(outcomes[0].first.Figures)
		if f.seconds > 0 {
			assert.LessOrEqual(t, mostSeconds, f.seconds, f.name)
		} else {
			assert.LessOrEqual(t, mostRequests, float64(f.requests), f.name)
		}
	}
	assertInManual(t, table)
}

// Up to Fission 1.24 the router has only the sum of the times.
func TestTheSameHoldsWithoutBuckets(t *testing.T) {
	for row, f := range faults() {
		outcomes := play(60, row, func(random *rand.Rand) traffic {
			traffic := sameForBoth(random, 1, 10, 0)
			f.add(&traffic, random)
			traffic.lacksBuckets = true
			return traffic
		})
		seconds, _ := percentiles(outcomes, func(o outcome) float64 { return o.backAt })
		requests, _ := percentiles(outcomes, onLastRoute)
		isInTime := seconds <= f.seconds || requests <= float64(f.requests)
		assert.True(t, isInTime, "%s: %v s, %v requests", f.name, seconds, requests)
	}
	const releases = 400 / playedOneIn
	var turnedBack []string
	for row, c := range circumstances() {
		for _, o := range play(releases, row, func(random *rand.Rand) traffic {
			routes := 1 + random.IntN(20)
			traffic := sameForBoth(random, routes, math.Pow(10, between(random, -2, 3)), oneOf(random, 0, 0.01))
			c.add(&traffic, random)
			traffic.lacksBuckets = true
			return traffic
		}) {
			if !o.isShipped {
				turnedBack = append(turnedBack, c.name+": "+o.first.Figures)
			}
		}
	}
	t.Log(len(turnedBack), "of", releases*len(circumstances()), "good releases are turned back")
	assert.Less(t, 1000*len(turnedBack), max(releases*len(circumstances()), 2000), turnedBack)
}

// The bounds are those of the release 027491f, which looked only at all failures together: the median, with two
// requests for each reading and 3,000 before.
func TestAReleaseThatFailsEverythingGetsFewRequests(t *testing.T) {
	for background, bound := range map[float64]float64{0: 2, 0.01: 4, 0.05: 6} {
		for _, routes := range []int{1, 20} {
			outcomes := play(101, routes, func(random *rand.Rand) traffic {
				traffic := sameForBoth(random, routes, 2/readingInterval, background)
				traffic.isRegular = true
				traffic.change(func(r request, a *answer) {
					if r.isNew {
						a.status = http.StatusInternalServerError
					}
				})
				return traffic
			})
			requests, _ := percentiles(outcomes, func(o outcome) float64 { return float64(o.gotInAll) })
			_, verdicts := percentiles(outcomes, func(o outcome) float64 { return float64(o.verdicts) })
			assert.InDelta(t, 1, verdicts, 0, "it gets no second trial")
			assert.LessOrEqual(t, requests, bound, "with %d routes, and a background of %v", routes, background)
		}
	}
}
