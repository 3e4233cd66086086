package judge_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/fission"
)

const orders = judge.Route("GET /orders")

// answers is so many with one status, that each took the same time.
func answers(route judge.Route, count int64, status int, seconds float64) judge.Series {
	series := judge.Series{Route: route, Status: status}
	record(&series.Counts, count, seconds)
	return series
}

func quick(count int64, status int) judge.Series { return answers(orders, count, status, 0.01) }

type sides struct {
	older, newer []judge.Series
	waiting      int64
}

func (s sides) router() *judge.Router {
	return &judge.Router{
		Functions: map[fission.ID][]judge.Series{function("old"): s.older, function("new"): s.newer},
		Loads:     map[judge.Route]judge.Load{orders: {Waiting: s.waiting}},
	}
}

func (s sides) at(seconds float64) judge.Reading {
	return judge.Reading{At: timeOf(seconds), Routers: map[string]*judge.Router{"a": s.router()}}
}

func TestJudge(t *testing.T) {
	type series = []judge.Series
	good := series{quick(1000, 200)}
	for name, row := range map[string]struct {
		older, newer series
		limits       judge.Limits
		finding      judge.Finding
		says         string
	}{
		"nothing stands out": {good, series{quick(9, 200)}, judge.Limits{}, judge.NoWorse,
			"0 of 9 requests failed, against 0 of 1000 requests on the old code"},
		"every request fails": {good, series{quick(2, 500), quick(2, 499), quick(1, 429)}, judge.Limits{}, judge.Worse,
			"GET /orders: 5 of 5 requests failed, against 0 of 1000 requests on the old code"},
		"a schedule fails": {good, series{quick(200, 200), answers(judge.Unrouted, 5, 500, 0)}, judge.Limits{}, judge.Worse,
			"cron and queue calls: 5 of 5 requests failed"},
		"one stray error":         {series{quick(100, 200)}, series{quick(1, 500)}, judge.Limits{}, judge.Doubtful, ""},
		"two, and nothing else":   {series{quick(30, 200)}, series{quick(2, 500)}, judge.Limits{}, judge.FailsAll, ""},
		"a fix":                   {series{quick(500, 200), quick(500, 500)}, series{quick(900, 200), quick(100, 500)}, judge.Limits{}, judge.NoWorse, ""},
		"both fail alike":         {series{quick(900, 500)}, series{quick(100, 500)}, judge.Limits{}, judge.NoWorse, ""},
		"within the allowance":    {series{quick(1e6, 200)}, series{quick(991e3, 200), quick(9000, 500)}, judge.Limits{ErrorIncrease: 0.01}, judge.NoWorse, ""},
		"any increase is allowed": {good, series{quick(100, 500)}, judge.Limits{ErrorIncrease: 1}, judge.NoWorse, ""},
		"no baseline, and 40% fail": {nil, series{quick(234, 200), quick(156, 500)}, judge.Limits{}, judge.Worse,
			"156 of 390 requests failed, against 0 of 0"},
		"no baseline, and 5% fail":     {nil, series{quick(950, 200), quick(50, 500)}, judge.Limits{}, judge.NoWorse, ""},
		"an ignored status":            {good, series{quick(100, 429)}, judge.Limits{IgnoredStatuses: []int{429}}, judge.NoWorse, ""},
		"most are 404s":                {good, series{quick(10, 200), quick(90, 404)}, judge.Limits{}, judge.Worse, "90 of 100 requests got a 4xx"},
		"a scanner adds 404s":          {good, series{quick(100, 200), quick(900, 404)}, judge.Limits{}, judge.NoWorse, ""},
		"a new route wants a password": {good, series{answers("GET /admin", 100, 401, 0)}, judge.Limits{}, judge.NoWorse, ""},
		"slow, for a moment":           {good, series{answers(orders, 50, 200, 2)}, judge.Limits{}, judge.Passing, "50 of 50 requests took over 1s"},
		"over maxLatency": {good, series{answers(orders, 10, 200, 0.9)}, judge.Limits{Latency: 600 * time.Millisecond}, judge.Worse,
			"took over 600ms"},
		"within it": {good, series{answers(orders, 50, 200, 2)}, judge.Limits{Latency: 5 * time.Second}, judge.NoWorse, ""},
		"as far over it as before": {
			series{answers(orders, 100, 200, 2)}, series{answers(orders, 100, 200, 2)}, judge.Limits{Latency: time.Second}, judge.NoWorse, "",
		},
		"five times slower":  {series{answers(orders, 100, 200, 0.4)}, series{answers(orders, 50, 200, 2)}, judge.Limits{}, judge.NoWorse, ""},
		"from 2 s to a 30 s": {series{answers(orders, 100, 200, 2)}, series{answers(orders, 50, 200, 30)}, judge.Limits{}, judge.Passing, "over 20s"},
	} {
		s, before := subject(orders), sides{older: row.older}.at(0)
		s.Limits = row.limits
		watch := before.StartOf(s).Watch().With(s, sides{older: row.older, newer: row.newer}.at(5))
		verdict := watch.Judge(before.Baseline(s, timeOf(-50), nil))
		assert.Equal(t, row.finding, verdict.Finding, "%s: %s", name, verdict.Figures)
		assert.Contains(t, verdict.Figures, row.says, name)
	}
}

func TestTheRequestsThatHangOnTheOldCodeAreNotAFixsFault(t *testing.T) {
	s, older := subject(orders), []judge.Series{quick(1000, 200)}
	before := sides{older: older, waiting: 100}.at(0)
	watch, baseline := before.StartOf(s).Watch(), before.Baseline(s, timeOf(-100), nil)
	for at := 1.0; at < 30; at++ {
		watch = watch.With(s, sides{older, []judge.Series{quick(int64(at), 200)}, 100}.at(at))
		require.Equal(t, judge.NoWorse, watch.Judge(baseline).Finding, at)
	}
}

func TestRoutersComeAndGo(t *testing.T) {
	counted := func(requests int64, started float64) *judge.Router {
		r := sides{newer: []judge.Series{quick(requests, 200)}}.router()
		r.Started = timeOf(started)
		return r
	}
	type routers = map[string]*judge.Router
	s := subject(orders)
	stored, err := json.Marshal(judge.Reading{
		At: timeOf(0), Routers: routers{"a": counted(100, -9), "b": counted(100, -9), "silent": nil},
	}.StartOf(s))
	require.NoError(t, err)
	var start judge.Start
	require.NoError(t, json.Unmarshal(stored, &start))
	watch := start.Watch()
	for i, row := range []struct {
		routers
		requests int64
	}{
		{routers{"a": counted(101, -9), "b": counted(102, -9), "silent": counted(500, -9)}, 3},
		{routers{"a": counted(101, -9), "b": nil, "silent": counted(510, -9), "new": nil}, 13},
		{routers{"a": counted(200, 2), "b": counted(103, -9), "silent": counted(510, -9), "new": counted(20, 2)}, 234},
		{routers{"new": counted(21, 2)}, 235},
		{routers{"new": counted(21, 2), "b": counted(104, -9)}, 236},
	} {
		watch = watch.With(s, judge.Reading{At: timeOf(float64(i + 1)), Routers: row.routers})
		assert.Equal(t, row.requests, watch.Answers().Requests, i)
	}
}

func TestOnlyAnOutageReplacesTheBaseline(t *testing.T) {
	s, ever := subject(orders), []judge.Series{quick(5000, 200), quick(9, 500)}
	for failures, want := range map[int64]int64{1: 5010, 9: 9} {
		now := sides{older: append(ever[:2:2], quick(failures, 503))}.at(2)
		lately := sides{older: ever}.at(0).StartOf(s).Watch().With(s, now)
		assert.Equal(t, want, now.Baseline(s, timeOf(-500), nil).Updated(lately).Total().Requests)
	}
}

func TestAnOutageThatIsOverExcusesNothing(t *testing.T) {
	s, ever := subject(orders), []judge.Series{quick(80_000, 200), quick(20_000, 500)}
	now := sides{older: append(ever[:2:2], quick(100, 200))}
	lately := sides{older: ever}.at(0).StartOf(s).Watch().With(s, now.at(2))
	baseline := now.at(2).Baseline(s, timeOf(-5000), nil).Updated(lately)
	trial := now.at(2).StartOf(s).Watch()
	now.newer = []judge.Series{quick(480, 200), quick(120, 500)}
	assert.Equal(t, judge.Worse, trial.With(s, now.at(14)).Judge(baseline).Finding)
}

// metricsOf returns a router's, with the type of its times and the lines that only those have.
func metricsOf(kind, buckets string) string {
	var calls, times string
	for _, series := range [][2]string{
		{"200", "/a"}, {"404", "/a"}, {"429", "/a"}, {"499", "/a"}, {"101", "/a"}, {"500", ""}, {"500", judge.CheckPath + "x/"},
	} {
		labels := fmt.Sprintf(`function_namespace="",function_name="new",method="GET",code=%q,path=%q`, series[0], series[1])
		calls += "fission_function_calls_total{" + labels + "} 3\n"
		times += strings.ReplaceAll(buckets+"M_sum{L} 4\nM_count{L} 3\n", "L", labels)
	}
	return strings.ReplaceAll(`# TYPE process_start_time_seconds gauge
process_start_time_seconds 1700000000.5
# TYPE http_requests_in_flight gauge
http_requests_in_flight{method="GET",path="/a"} 1
http_requests_in_flight{method="GET",path="/a/"} 6
# TYPE http_requests_total counter
http_requests_total{method="GET",path="/a/",code="200"} 10
# TYPE M `+kind+"\n"+times+"# TYPE fission_function_calls_total counter\n"+calls, "M", "fission_function_overhead_seconds")
}

func TestParse(t *testing.T) {
	for metrics, slow := range map[string]int64{
		metricsOf("histogram", "M_bucket{L,le=\"1\"} 2\nM_bucket{L,le=\"+Inf\"} 3\n"): 6,
		metricsOf("summary", "M{L,quantile=\"0.5\"} 1\n"):                             18, // as their mean is over a second
	} {
		router, err := judge.Parse(strings.NewReader(metrics))
		require.NoError(t, err)
		assert.Equal(t, int64(1700000000), router.Started.Unix())
		assert.Equal(t, judge.Load{Waiting: 5, Seconds: 16}, router.Loads["GET /a"], "two of the seven are streams")
		reading := judge.Reading{At: timeOf(1), Routers: map[string]*judge.Router{"a": router}}
		want := judge.Counts{Requests: 18, Failed: 9, Rejected: 3, Seconds: 24}
		copy(want.Slower[:], slices.Repeat([]int64{slow}, 8))
		assert.Equal(t, want, judge.Start{}.Watch().With(subject(), reading).Answers())

		_, err = judge.Parse(strings.NewReader(metrics + "fission_function_calls_total{otel_metric_overflow=\"true\"} 1\n"))
		require.ErrorIs(t, err, judge.ErrOverflow)
	}
}
