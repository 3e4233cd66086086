package judge

import (
	"fmt"
	"io"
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

// Reading is the counters of the routers at one moment.
type Reading struct {
	At time.Time
	// Routers has them by their pods. One that has not answered is nil.
	Routers map[string]*Router
}

// Router is what one has counted since it started.
type Router struct {
	Started   time.Time
	Functions map[fission.ID][]Series
	Loads     map[Route]Load
}

// Series is the answers of one Function on one route, with one status. Its Counts leave that status unjudged.
type Series struct {
	Route  Route
	Status int
	Counts
}

// Load is that of a route. The router does not say which Function a request is for, until that has answered.
type Load struct {
	// Waiting counts the requests that have had no headers yet, so a stream is none.
	Waiting int64 `json:"waiting,omitempty"`
	// Seconds is the time that all others have waited.
	Seconds float64 `json:"seconds,omitempty"`
}

// Parse reads a router's metrics.
func Parse(metrics io.Reader) (*Router, error) {
	parser := expfmt.NewTextParser(prometheus.UTF8Validation)
	families, err := parser.TextToMetricFamilies(metrics)
	if err != nil {
		return nil, fmt.Errorf("reading the router's metrics: %w", err)
	}
	each := func(family string, use func(Route, *dto.Metric)) {
		for _, metric := range families[family].GetMetric() {
			if path := label(metric, "path"); !strings.HasPrefix(path, CheckPath) {
				use(RouteOf(label(metric, "method"), path), metric)
			}
		}
	}
	r := &Router{Functions: map[fission.ID][]Series{}, Loads: map[Route]Load{}}
	each("process_start_time_seconds", func(_ Route, metric *dto.Metric) {
		r.Started = time.Unix(int64(metric.GetGauge().GetValue()), 0)
	})
	streams := map[Route]int64{} // which have had their headers, and have not ended
	// The histogram counts the same answers as fission_function_calls_total does, and also says how long they took.
	each("fission_function_overhead_seconds", func(route Route, metric *dto.Metric) {
		id := fission.ID{
			Kind: fission.Function, Namespace: label(metric, "function_namespace"), Name: label(metric, "function_name"),
		}
		series := Series{Route: route, Counts: countsOf(metric.GetHistogram())}
		series.Status, _ = strconv.Atoi(label(metric, "code")) // the router writes a number
		r.Functions[id] = append(r.Functions[id], series)
		if series.Status != http.StatusSwitchingProtocols { // the other two metrics leave websockets out
			streams[route] += series.Requests
			r.Loads[route] = Load{Seconds: r.Loads[route].Seconds + series.Seconds}
		}
	})
	each("http_requests_total", func(route Route, metric *dto.Metric) {
		streams[route] -= int64(metric.GetCounter().GetValue())
	})
	inFlight := map[Route]int64{}
	each("http_requests_in_flight", func(route Route, metric *dto.Metric) {
		inFlight[route] += int64(metric.GetGauge().GetValue())
	})
	for route, count := range inFlight {
		r.Loads[route] = Load{Waiting: max(count-max(streams[route], 0), 0), Seconds: r.Loads[route].Seconds}
	}
	return r, nil
}

func label(metric *dto.Metric, name string) string {
	for _, pair := range metric.GetLabel() {
		if pair.GetName() == name {
			return pair.GetValue()
		}
	}
	return ""
}

func countsOf(histogram *dto.Histogram) Counts {
	c, buckets := Counts{Requests: int64(histogram.GetSampleCount()), Seconds: histogram.GetSampleSum()},
		histogram.GetBucket()
	for i, bound := range bounds() {
		if at := slices.IndexFunc(buckets, func(b *dto.Bucket) bool { return b.GetUpperBound() >= bound }); at >= 0 {
			c.Slower[i] = c.Requests - int64(buckets[at].GetCumulativeCount())
		}
	}
	return c
}

// judged returns the counts, with what their status means.
func (s Series) judged(ignored []int) Counts {
	const clientGaveUp = 499
	switch {
	case s.Status < http.StatusBadRequest, slices.Contains(ignored, s.Status):
	case s.Status == http.StatusTooManyRequests, s.Status >= clientGaveUp:
		s.Failed = s.Requests
	default:
		s.Rejected = s.Requests
	}
	return s.Counts
}
