package probe

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/parallel"
	"github.com/fission-krm/fission-krm/internal/rollout/judge"
)

const (
	metricsPort = 8080
	// minReadingAge is how long one reading serves every rollout. One that took long serves for longer, so that the
	// routers spend little of their time on it.
	minReadingAge = 150 * time.Millisecond
	// podListAge is how long the list of the router's pods is used.
	podListAge = 2 * time.Second
)

// metricsReader holds the last reading.
type metricsReader struct {
	sync.Mutex
	reading    judge.Reading
	err        error
	at, expiry time.Time
	pods       []corev1.Pod
	listed     time.Time
	transport  http.RoundTripper
	// byAddress has the pods again, for the transport.
	byAddress sync.Map
}

// Read returns the counters of all the router's pods. It fails unless it gets those of each that is ready.
func (r *Router) Read(ctx context.Context) (judge.Reading, error) {
	m := &r.metrics
	m.Lock()
	defer m.Unlock()
	r.renewReading(ctx)
	return m.reading, m.err
}

// sharedReading returns the reading that serves every rollout, which can be seconds old, with its time.
func (r *Router) sharedReading(ctx context.Context) (judge.Reading, time.Time, error) {
	m := &r.metrics
	m.Lock()
	defer m.Unlock()
	if time.Now().After(m.expiry) {
		r.renewReading(ctx)
	}
	return m.reading, m.at, m.err
}

// renewReading needs the lock of the metrics.
func (r *Router) renewReading(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout/2)
	defer cancel()
	m, start := &r.metrics, time.Now()
	m.reading, m.err = r.read(ctx)
	m.at = time.Now()
	m.expiry = m.at.Add(max(minReadingAge, min(2*time.Since(start), callTimeout/2)))
}

func (r *Router) read(ctx context.Context) (judge.Reading, error) {
	m := &r.metrics
	if m.err != nil || time.Since(m.listed) > podListAge {
		backends, err := r.client.ReadBackends(ctx, r.Service)
		if err != nil {
			return nil, err
		}
		m.pods, m.listed = backends.Pods, time.Now()
	}
	if m.transport == nil {
		m.transport = r.metricsTransport()
	}
	all, errs := make([]judge.Counters, len(m.pods)), make([]error, len(m.pods))
	_ = parallel.Limit(kube.Parallelism, len(m.pods), func(i int) error {
		all[i], errs[i] = r.readPod(ctx, m.pods[i])
		return nil
	})
	reading := judge.Reading{}
	for i, p := range m.pods {
		if errs[i] == nil {
			reading[fmt.Sprint(p.Name, "/", kube.Exits(p))] = all[i]
		} else if kube.IsReady(p) {
			return nil, fmt.Errorf("%s: %w", kube.PodID(p), errs[i])
		}
	}
	if len(reading) == 0 {
		return nil, fmt.Errorf("the Service %s has no pod that answers", r.Service)
	}
	return reading, nil
}

func (r *Router) metricsTransport() http.RoundTripper {
	transport := &http.Transport{IdleConnTimeout: time.Minute}
	if !r.IsInCluster {
		transport.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
			found, _ := r.metrics.byAddress.Load(address)
			p, _ := found.(corev1.Pod)
			return r.client.DialPod(ctx, p, metricsPort)
		}
	}
	return transport
}

func (r *Router) readPod(ctx context.Context, p corev1.Pod) (judge.Counters, error) {
	address := net.JoinHostPort(p.Status.PodIP, strconv.Itoa(metricsPort))
	r.metrics.byAddress.Store(address, p)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/metrics", nil)
	if err != nil {
		return nil, err
	}
	response, err := r.metrics.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("its port %d answers %s", metricsPort, response.Status)
	}
	return judge.Parse(response.Body)
}
