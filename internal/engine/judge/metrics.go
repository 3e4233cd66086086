package judge

import (
	"errors"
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
	// LacksBuckets means that it has only the sum of the times that answers took, as up to Fission 1.24.
	LacksBuckets bool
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

// ErrOverflow is for a router that has so many series that it counts new ones, such as a release's, under no name.
var ErrOverflow = errors.New("it has too many series to count a new release; restart it")

// Parse reads a router's metrics.
func Parse(metrics io.Reader) (*Router, error) {
	parser := expfmt.NewTextParser(prometheus.UTF8Validation)
	families, err := parser.TextToMetricFamilies(metrics)
	if err != nil {
		return nil, fmt.Errorf("reading the router's metrics: %w", err)
	}
	each := func(family string, use func(Route, *dto.Metric)) {
		for _, metric := range families[family].GetMetric() {
			if label(metric, "otel_metric_overflow") != "" {
				err = ErrOverflow
			} else if path := label(metric, "path"); !strings.HasPrefix(path, CheckPath) {
				use(RouteOf(label(metric, "method"), path), metric)
			}
		}
	}
	const times = "fission_function_overhead_seconds"
	router, flows, timed := &Router{Functions: map[fission.ID][]Series{}}, map[Route]Flow{}, map[string]Counts{}
	router.LacksBuckets = families[times].GetType() == dto.MetricType_SUMMARY
	each("process_start_time_seconds", func(_ Route, metric *dto.Metric) {
		router.Started = time.Unix(int64(metric.GetGauge().GetValue()), 0)
	})
	each(times, func(_ Route, metric *dto.Metric) { timed[labelsOf(metric)] = timesOf(metric) })
	each("fission_function_calls_total", func(route Route, metric *dto.Metric) {
		id := fission.ID{Kind: fission.Function, Namespace: label(metric, "function_namespace")}
		id.Name = label(metric, "function_name")
		series := Series{Route: route, Counts: timed[labelsOf(metric)]}
		series.Status, _ = strconv.Atoi(label(metric, "code")) // the router writes a number
		series.Requests = int64(metric.GetCounter().GetValue())
		for i, slower := range series.Slower { // the two are not read at one instant
			series.Slower[i] = min(slower, series.Requests)
		}
		router.Functions[id] = append(router.Functions[id], series)
	})
	each("http_requests_total", func(route Route, metric *dto.Metric) {
		flows[route] = Flow{flows[route].InFlight, flows[route].Ended + int64(metric.GetCounter().GetValue())}
	})
	each("http_requests_in_flight", func(route Route, metric *dto.Metric) {
		flows[route] = Flow{flows[route].InFlight + int64(metric.GetGauge().GetValue()), flows[route].Ended}
	})
	if err != nil {
		return nil, err
	}
	router.Loads = LoadsOf(router.Functions, flows)
	return router, nil
}

// Flow counts the requests of a route until their last byte, but for websockets.
type Flow struct{ InFlight, Ended int64 }

// LoadsOf takes the streams out of the requests in flight. Those have been answered, and have not ended.
func LoadsOf(functions map[fission.ID][]Series, flows map[Route]Flow) map[Route]Load {
	answered, loads := map[Route]Counts{}, make(map[Route]Load, len(flows))
	for _, all := range functions {
		for _, series := range all {
			if series.Status != http.StatusSwitchingProtocols {
				answered[series.Route] = answered[series.Route].plus(series.Counts)
			}
		}
	}
	for route, flow := range flows {
		streams := max(answered[route].Requests-flow.Ended, 0)
		loads[route] = Load{Waiting: max(flow.InFlight-streams, 0), Seconds: answered[route].Seconds}
	}
	return loads
}

func label(metric *dto.Metric, name string) string {
	for _, pair := range metric.GetLabel() {
		if pair.GetName() == name {
			return pair.GetValue()
		}
	}
	return ""
}

func labelsOf(metric *dto.Metric) string {
	var all strings.Builder
	for _, pair := range metric.GetLabel() {
		all.WriteString(pair.GetValue() + "\x00")
	}
	return all.String()
}

// timesOf returns the Seconds and Slower of a histogram, or the Seconds of a summary.
func timesOf(metric *dto.Metric) Counts {
	histogram := metric.GetHistogram()
	c, buckets := Counts{Seconds: histogram.GetSampleSum() + metric.GetSummary().GetSampleSum()}, histogram.GetBucket()
	for i, bound := range bounds() {
		if at := slices.IndexFunc(buckets, func(b *dto.Bucket) bool { return b.GetUpperBound() >= bound }); at >= 0 {
			c.Slower[i] = int64(histogram.GetSampleCount() - buckets[at].GetCumulativeCount())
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
