package judge

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	prometheus "github.com/prometheus/common/model"

	"github.com/fission-krm/fission-krm/internal/fission"
)

// CheckPath starts the route of every check. Its requests are not counted.
const CheckPath = "/fission-krm/check/-/"

// Reading is the counters of every router at one moment, by a name that lasts as long as the router's process.
type Reading map[string]Counters

// Counters is what one router has counted since it started, by Function.
type Counters map[fission.ID]*Series

// Series is what a router has counted for one Function.
type Series struct {
	Requests, Failed int64
	// Refused counts the status 429, which a Function gives when it can get no more pods.
	Refused int64
	// Seconds is the time that all took. AtMost counts the requests by the upper bounds of the histogram.
	Seconds float64
	AtMost  map[float64]int64
}

// Parse reads a router's metrics.
func Parse(metrics io.Reader) (Counters, error) {
	parser := expfmt.NewTextParser(prometheus.UTF8Validation)
	families, err := parser.TextToMetricFamilies(metrics)
	if err != nil {
		return nil, fmt.Errorf("reading the router's metrics: %w", err)
	}
	counters := Counters{}
	// The histogram counts the same answers as fission_function_calls_total does, and also says how long they took.
	for _, metric := range families["fission_function_overhead_seconds"].GetMetric() {
		counters.add(metric)
	}
	return counters, nil
}

func (c Counters) add(metric *dto.Metric) {
	labels := map[string]string{}
	for _, label := range metric.GetLabel() {
		labels[label.GetName()] = label.GetValue()
	}
	if strings.HasPrefix(labels["path"], CheckPath) {
		return
	}
	id := fission.ID{Kind: fission.Function, Namespace: labels["function_namespace"], Name: labels["function_name"]}
	if c[id] == nil {
		c[id] = &Series{AtMost: map[float64]int64{}}
	}
	series, histogram := c[id], metric.GetHistogram()
	count := int64(histogram.GetSampleCount())
	series.Requests, series.Seconds = series.Requests+count, series.Seconds+histogram.GetSampleSum()
	code, _ := strconv.Atoi(labels["code"]) // the router writes a number
	if code == http.StatusTooManyRequests {
		series.Refused += count
	}
	const clientGaveUp = 499 // which is all that a Function that hangs may show
	if code == http.StatusTooManyRequests || code >= clientGaveUp {
		series.Failed += count
	}
	for _, bucket := range histogram.GetBucket() {
		series.AtMost[bucket.GetUpperBound()] += int64(bucket.GetCumulativeCount())
	}
}

// Of returns the counts of one Function.
func (c Counters) Of(id fission.ID, maxLatency time.Duration) Counts {
	series := c[id]
	if series == nil {
		return Counts{}
	}
	counts := Counts{Requests: series.Requests, Failed: series.Failed}
	if maxLatency > 0 {
		counts.Slow, counts.AlsoSlow = series.slowerThan(maxLatency.Seconds())
	}
	return counts
}

// slowerThan counts only what was certainly slow. The limit may lie inside a bucket. Some of that bucket's requests
// are then known to be slow if all the requests together took longer than they could have without.
func (s *Series) slowerThan(limit float64) (above, within int64) {
	const longestRequest = 3600
	var below int64
	var longest, width float64
	for _, bound := range slices.Sorted(maps.Keys(s.AtMost)) {
		count := s.AtMost[bound] - below
		isLimitsBucket := width == 0 && bound >= limit
		switch {
		case isLimitsBucket && bound == limit:
			return s.Requests - s.AtMost[bound], 0
		case isLimitsBucket:
			above, width, longest = s.Requests-s.AtMost[bound], bound-limit, longest+float64(count)*limit
		default:
			longest += float64(count) * min(bound, longestRequest)
		}
		below = s.AtMost[bound]
	}
	if width == 0 {
		return 0, 0
	}
	return above, int64((s.Seconds - longest) / width)
}

// Total returns the counts of one Function on all routers.
func (r Reading) Total(id fission.ID, maxLatency time.Duration) (total Counts) {
	for _, counters := range r {
		total = total.Plus(counters.Of(id, maxLatency))
	}
	return total
}

// Pair is the two Functions of a comparison.
type Pair struct {
	Old, New   fission.ID
	MaxLatency time.Duration
}

// Marks returns the counters from which a stretch of time starts.
func (r Reading) Marks(p Pair) map[string]Mark {
	marks := map[string]Mark{}
	for router, counters := range r {
		marks[router] = Mark{Old: counters.Of(p.Old, p.MaxLatency), New: counters.Of(p.New, p.MaxLatency)}
	}
	return marks
}

// Since returns what has been counted after the marks. A router that has started since counts whole, and one that has
// stopped not at all.
func (r Reading) Since(marks map[string]Mark, p Pair) (older, newer Counts) {
	for router, now := range r.Marks(p) {
		older, newer = older.Plus(now.Old.Since(marks[router].Old)), newer.Plus(now.New.Since(marks[router].New))
	}
	return older, newer
}
