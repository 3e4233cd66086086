package judge_test

import (
	"math"
	"math/rand/v2"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/engine/judge"
)

// serving returns a router on which the new release has had the traffic for a minute.
func serving(seed uint64, background float64, edit func(request, *answer)) *router {
	random := rand.New(rand.NewPCG(seed, 0))
	traffic := sameForBoth(random, 2, 10, background)
	breaking(edit)(&traffic, random)
	r := newRouter(traffic, random)
	for r.leftAt = math.Inf(1); r.now < 60; {
		r.advance()
	}
	return r
}

// inspect looks for as long as `status` would. Its readings come at uneven times, as they do over a slow connection.
func (r *router) inspect() judge.Inspection {
	const mostIntervals = 8
	inspection := r.read().Inspect(subject(r.routes...), timeOf(-300), nil)
	for ; !inspection.IsDone(); inspection = inspection.With(r.read()) {
		for range 1 + r.random.IntN(mostIntervals) {
			r.advance()
		}
	}
	return inspection
}

func TestWhatIsFoundOfAReleaseThatServes(t *testing.T) {
	after := func(at float64, bad answer) func(request, *answer) {
		return func(r request, a *answer) {
			if r.at > at {
				*a = bad
			}
		}
	}
	for says, bad := range map[string]answer{
		"failed": {http.StatusBadGateway, 0}, "got a 4xx": {http.StatusUnauthorized, 0}, "took over 1s": {http.StatusOK, 2},
		"": {http.StatusOK, 0.1},
	} {
		for _, since := range []float64{0, 59} {
			for seed := range uint64(20) {
				trouble := serving(seed, 0.01, after(since, bad)).inspect().Trouble()
				assert.Contains(t, trouble, says, "since %v, with seed %d", since, seed)
				assert.Equal(t, says == "", trouble == "", trouble)
			}
		}

		r, guard := serving(2, 0.05, after(3600, bad)), judge.Guard{}
		for ; r.now < 3690; r.advance() {
			if math.Mod(r.now, 15) == 0 {
				guard = guard.With(subject(r.routes...), r.read(), nil)
				require.True(t, r.now > 3600 || guard.Trouble == "", guard.Trouble)
			}
		}
		assert.Contains(t, guard.Trouble, says)
		assert.Equal(t, says == "", guard.Trouble == "", guard.Trouble)
	}
}

func TestFailuresThatArePastAreNoTrouble(t *testing.T) {
	r := serving(1, 0, func(r request, a *answer) {
		if r.at < 20 {
			a.status = http.StatusInternalServerError
		}
	})
	assert.Empty(t, r.inspect().Trouble())
}

// hangingFor returns a router on which a release has had the traffic of one route for some seconds.
func hangingFor(seconds float64, seed uint64, rate float64, hangs func(request) bool) *router {
	random := rand.New(rand.NewPCG(seed, 0))
	traffic := sameForBoth(random, 1, rate, 0)
	traffic.isRegular = true
	traffic.change(func(r request, a *answer) {
		if hangs(r) {
			a.seconds = math.Inf(1)
		}
	})
	r := newRouter(traffic, random)
	for r.leftAt = math.Inf(1); r.now < seconds+float64(seed%20)*readingInterval; {
		r.advance()
	}
	return r
}

func TestAHangIsFoundBeforeItsFirstTimeout(t *testing.T) {
	for name, row := range map[string]struct {
		rate  float64
		hangs func(request) bool
	}{
		"every request":              {5, func(r request) bool { return r.isNew }},
		"four in five":               {10, func(r request) bool { return r.isNew && r.ordinal%5 > 0 }},
		"one request in 5 s":         {0.2, func(r request) bool { return r.isNew }},
		"after it has answered well": {5, func(r request) bool { return r.at > 35 }},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(100) {
				trouble := hangingFor(40, seed, row.rate, row.hangs).inspect().Trouble()
				require.Contains(t, trouble, "have had no answer", "seed %d", seed)
			}
		})
	}
}

// Those of a release that was rolled back wait on, until they time out.
func TestTheHangingRequestsOfAnotherReleaseAreNoTrouble(t *testing.T) {
	for _, rate := range []float64{10, 1, 0.2, 0.05} {
		for seed := range uint64(300) {
			r := hangingFor(0, seed, rate, func(r request) bool { return !r.isNew && r.at > -30 })
			require.Empty(t, r.inspect().Trouble(), "seed %d, at a rate of %v", seed, rate)
		}
	}
}

func TestAGoodReleaseIsSoonInspected(t *testing.T) {
	for seed := range uint64(100) {
		r := hangingFor(40, seed, 200, func(request) bool { return false })
		start := r.now
		require.Empty(t, r.inspect().Trouble())
		require.Less(t, r.now-start, 4.0, "seed %d", seed)
	}
}
