package probe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

const (
	metricsPort = 8080
	// readingAge is how long one reading serves every rollout. One that took long serves for longer, so that the
	// routers spend little of their time on it.
	readingAge = rollout.ReadingInterval * 9 / 10
	// readingTimeout is how long a pod may take. Once another has answered, it is waited for only for stragglerTime.
	readingTimeout, stragglerTime = 5 * time.Second, time.Second
	// podListAge is how long the list of the router's pods is used.
	podListAge = 2 * time.Second
)

// meter reads the router's pods for all rollouts at once. A pod that has hung is asked again, but not waited for, so
// one on a lost node holds up a single reading.
type meter struct {
	list  func(context.Context) ([]corev1.Pod, error)
	fetch func(context.Context, corev1.Pod) (*judge.Router, error)

	// turn has room for one, who holds it for a whole reading.
	turn    chan struct{}
	reading judge.Reading
	err     error
	expiry  time.Time
	pods    []corev1.Pod
	listed  time.Time
	// fetches has the last of each pod, by its name.
	fetches map[string]*podFetch
}

// podFetch is one request for a pod's metrics. Its outcome may be read once done is closed.
type podFetch struct {
	done     chan struct{}
	counters *judge.Router
	err      error
}

func (f *podFetch) outcome() (*judge.Router, error) {
	select {
	case <-f.done:
		return f.counters, f.err
	default:
		return nil, errNoAnswer
	}
}

var (
	errNoAnswer = errors.New("its metrics do not come")
	errNoPod    = errors.New("the router has no pod")
)

// Read returns the counters of the router's pods that answer. It fails if none does.
func (r *Router) Read(ctx context.Context) (judge.Reading, error) { return r.meter.read(ctx) }

func (m *meter) read(ctx context.Context) (judge.Reading, error) {
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return judge.Reading{}, ctx.Err()
	}
	if start := time.Now(); !start.Before(m.expiry) {
		reading, err := m.renew(ctx)
		if ctx.Err() != nil { // which is nothing to the others
			return reading, ctx.Err()
		}
		m.reading, m.err = reading, err
		m.expiry = time.Now().Add(max(readingAge, min(2*time.Since(start), stragglerTime)))
	}
	return m.reading, m.err
}

func (m *meter) renew(ctx context.Context) (reading judge.Reading, err error) {
	limited, cancel := context.WithTimeout(ctx, readingTimeout)
	defer cancel()
	if m.err != nil || time.Since(m.listed) > podListAge {
		pods, err := m.list(limited)
		if m.listed = time.Now(); err == nil {
			m.pods = pods
		} else if m.err != nil || m.pods == nil { // else the routers may well outlast the API server
			return reading, err
		}
	}
	m.ask(limited)
	reading, err = judge.Reading{At: time.Now(), Routers: map[string]*judge.Router{}}, errNoPod
	hasAnswer := false
	for _, p := range m.pods {
		counters, failure := m.fetches[p.Name].outcome()
		if reading.Routers[p.Name] = counters; failure != nil {
			err = fmt.Errorf("%s: %w", kube.PodID(p), failure)
		}
		hasAnswer = hasAnswer || failure == nil
	}
	if hasAnswer {
		return reading, nil
	}
	return judge.Reading{}, err
}

// ask has each pod's metrics fetched, unless that is still under way. It waits for those that have not hung before.
func (m *meter) ask(ctx context.Context) {
	last, outcomes, awaited := m.fetches, make(chan error, len(m.pods)), 0
	m.fetches = map[string]*podFetch{}
	for _, p := range m.pods {
		hasHung := false
		if earlier := last[p.Name]; earlier != nil {
			select {
			case <-earlier.done:
				hasHung = errors.Is(earlier.err, errNoAnswer)
			default:
				m.fetches[p.Name] = earlier
				continue
			}
		}
		f := &podFetch{done: make(chan struct{})}
		if m.fetches[p.Name] = f; !hasHung {
			awaited++
		}
		go func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readingTimeout)
			defer cancel()
			if f.counters, f.err = m.fetch(ctx, p); f.err != nil && ctx.Err() != nil {
				f.err = errNoAnswer
			}
			if close(f.done); !hasHung {
				outcomes <- f.err
			}
		}()
	}
	var enough <-chan time.Time
	for ; awaited > 0; awaited-- {
		select {
		case err := <-outcomes:
			if err == nil && enough == nil {
				enough = time.After(stragglerTime)
			}
		case <-enough:
			return
		case <-ctx.Done():
			return
		}
	}
}

// newMeter returns one that calls the pods directly, or through port-forwards.
func newMeter(c *kubeapi.Client, address Address) *meter {
	var byAddress sync.Map
	transport := &http.Transport{IdleConnTimeout: time.Minute}
	if !address.IsInCluster {
		transport.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
			found, _ := byAddress.Load(address)
			p, _ := found.(corev1.Pod)
			return c.DialPod(ctx, p, metricsPort)
		}
	}
	return &meter{
		turn: make(chan struct{}, 1),
		list: func(ctx context.Context) ([]corev1.Pod, error) {
			backends, err := c.ReadBackends(ctx, address.Service)
			return backends.Pods, err
		},
		fetch: func(ctx context.Context, p corev1.Pod) (*judge.Router, error) {
			host := net.JoinHostPort(p.Status.PodIP, strconv.Itoa(metricsPort))
			byAddress.Store(host, p)
			return fetchMetrics(ctx, transport, host)
		},
	}
}

func fetchMetrics(ctx context.Context, transport http.RoundTripper, host string) (*judge.Router, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+host+"/metrics", nil)
	if err != nil {
		return nil, err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("its port %d answers %s", metricsPort, response.Status)
	}
	return judge.Parse(response.Body)
}
