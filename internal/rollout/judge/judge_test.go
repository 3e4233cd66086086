package judge_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/rollout/judge"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// simulation is one release, judged again after each reading of the routers.
type simulation struct {
	// rate is in requests a second. The other two are the shares that fail.
	rate, before, after float64
	// weight is the share of requests that a canary gets, or 0.
	weight float64
}

// run returns how many requests the release had had when it was turned back, or 0 if it stays. The old one has served
// for ten minutes. It goes on for ten more, or for 3,000 requests, far longer than a rollout would.
func (s simulation) run(random *rand.Rand) int64 {
	draw := func(counts *judge.Counts, failing float64) {
		counts.Requests++
		if random.Float64() < failing {
			counts.Failed++
		}
	}
	var older, newer judge.Counts
	total := int(min(600*s.rate, 3000))
	for i := 0; i < total && s.weight == 0; i++ {
		draw(&older, s.before)
	}
	perReading := max(1, int(s.rate/4))
	for i := range total {
		if s.weight > 0 && random.Float64() > s.weight {
			draw(&older, s.before)
		} else {
			draw(&newer, s.after)
		}
		if (i+1)%perReading == 0 && judge.Compare(older, newer, judge.Limits{ErrorIncrease: 0.01}).IsWorse {
			return newer.Requests
		}
	}
	return 0
}

func TestUnderOneGoodReleaseInAThousandIsTurnedBack(t *testing.T) {
	random, releases, turnedBack := rand.New(rand.NewPCG(1, 2)), 0, 0
	for _, rate := range []float64{0.1, 1, 10, 100, 1000} {
		for _, background := range []float64{0, 0.001, 0.01, 0.05} {
			for _, weight := range []float64{0, 0.1} {
				for range 100 {
					releases++
					if (simulation{rate, background, background, weight}).run(random) > 0 {
						turnedBack++
					}
				}
			}
		}
	}
	t.Logf("%d of %d", turnedBack, releases)
	assert.Less(t, 1000*turnedBack, releases)
}

// The table in the docs is this one: the median number of requests, at ten a second.
func TestHowSoonEachFaultIsCaught(t *testing.T) {
	random, table := rand.New(rand.NewPCG(3, 4)), ""
	for _, failing := range []float64{1, 0.5, 0.2, 0.1} {
		table += fmt.Sprintf("| %.0f%% |", 100*failing)
		for _, background := range []float64{0, 0.01, 0.05} {
			var requests []int64
			for range 101 {
				requests = append(requests, cmp.Or(simulation{rate: 10, before: background, after: failing}.run(random), math.MaxInt64))
			}
			slices.Sort(requests)
			if median := requests[len(requests)/2]; median == math.MaxInt64 {
				table += " not caught |"
			} else {
				table += fmt.Sprintf(" %d |", median)
			}
		}
		table += "\n"
	}
	page, err := os.ReadFile(testkit.Checkout("docs/rollout.md"))
	require.NoError(t, err)
	assert.Contains(t, string(page), table)
}

func TestCompare(t *testing.T) {
	counts := func(failed, requests int64) judge.Counts { return judge.Counts{Requests: requests, Failed: failed} }
	for name, row := range map[string]struct {
		older, newer judge.Counts
		isWorse      bool
	}{
		"one stray error":            {counts(0, 100000), counts(1, 1), false},
		"every request":              {counts(0, 100), counts(5, 5), true},
		"a fix":                      {counts(500, 1000), counts(100, 1000), false},
		"both alike":                 {counts(900, 900), counts(100, 100), false},
		"within the allowance":       {counts(0, 1e6), counts(9000, 1e6), false},
		"no baseline, and all fail":  {counts(0, 0), counts(10, 10), true},
		"no baseline, and some fail": {counts(0, 0), counts(10, 100), false},
		"no baseline, and most fail": {counts(0, 0), counts(10, 11), true},
		"a baseline of one request":  {counts(0, 1), counts(999, 1000), true},
		"slow":                       {counts(0, 100), judge.Counts{Requests: 10, Slow: 10}, true},
		"as slow as before":          {judge.Counts{Requests: 100, Slow: 100}, judge.Counts{Requests: 100, Slow: 100}, false},
	} {
		verdict := judge.Compare(row.older, row.newer, judge.Limits{ErrorIncrease: 0.01, Latency: time.Second})
		assert.Equal(t, row.isWorse, verdict.IsWorse, name)
	}
}

func TestAStrayErrorIsNoBaseline(t *testing.T) {
	ever, stray, outage := judge.Counts{Requests: 5000, Failed: 9}, judge.Counts{Requests: 1, Failed: 1}, judge.Counts{Requests: 9, Failed: 9}
	assert.Equal(t, ever, judge.Baseline(ever, stray))
	assert.Equal(t, outage, judge.Baseline(ever, outage))
}

func TestParseCountsWhatUsersGet(t *testing.T) {
	metrics := "# TYPE fission_function_overhead_seconds histogram\n"
	for _, series := range [][2]string{
		{"200", "/a"}, {"404", "/a"}, {"429", "/a"}, {"499", "/a"}, {"500", ""}, {"500", judge.CheckPath + "x/"},
	} {
		labels := fmt.Sprintf(`function_namespace="shop",function_name="f",code=%q,path=%q`, series[0], series[1])
		metrics += strings.ReplaceAll(`M_bucket{L,le="1"} 2
M_bucket{L,le="+Inf"} 3
M_sum{L} 4
M_count{L} 3
`, "L", labels)
	}
	counters, err := judge.Parse(strings.NewReader(strings.ReplaceAll(metrics, "M_",
		"fission_function_overhead_seconds_")))
	require.NoError(t, err)
	id := fission.ID{Kind: fission.Function, Namespace: "shop", Name: "f"}
	assert.Equal(t, judge.Counts{Requests: 15, Failed: 9, Slow: 5}, counters.Of(id, time.Second))

	pair := judge.Pair{New: id}
	_, sinceRestart := judge.Reading{"new pod": counters}.Since(judge.Reading{"old pod": counters}.Marks(pair), pair)
	assert.Equal(t, int64(15), sinceRestart.Requests)
}
