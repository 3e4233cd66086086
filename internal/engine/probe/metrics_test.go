package probe

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
)

// meterOf returns one whose pods behave as they are named, and the count of its requests.
func meterOf(names ...string) (*meter, *atomic.Int64) {
	var requests atomic.Int64
	return &meter{
		turn: make(chan struct{}, 1),
		list: func(context.Context) (pods []corev1.Pod, _ error) {
			requests.Add(1)
			for _, name := range names {
				pods = append(pods, corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}})
			}
			return pods, nil
		},
		fetch: func(ctx context.Context, p corev1.Pod) (*judge.Router, error) {
			requests.Add(1)
			switch p.Name {
			case "lost":
				<-ctx.Done()
				return nil, ctx.Err()
			case "refuses":
				return nil, errors.New("connection refused")
			}
			time.Sleep(10 * time.Millisecond)
			return &judge.Router{}, nil
		},
	}, &requests
}

func TestAHundredRolloutsShareTheirReadings(t *testing.T) {
	requestsOf := func(rollouts int) (count int64) {
		synctest.Test(t, func(t *testing.T) {
			m, requests := meterOf("a", "b")
			var all sync.WaitGroup
			end := time.Now().Add(time.Minute)
			for i := range rollouts {
				all.Go(func() {
					for time.Sleep(time.Duration(i) * 7 * time.Millisecond); time.Now().Before(end); time.Sleep(rollout.ReadingInterval) {
						_, err := m.read(t.Context())
						assert.NoError(t, err)
					}
				})
			}
			all.Wait()
			count = requests.Load()
		})
		return count
	}
	assert.InEpsilon(t, requestsOf(1), requestsOf(100), 0.15)
}

func TestAReadingGoesByTheRoutersThatAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(readingTimeout) // for the last request to end
		m, _ := meterOf("a", "lost", "refuses")
		var waited time.Duration
		for range 100 {
			start := time.Now()
			reading, err := m.read(t.Context())
			waited += time.Since(start)
			require.NoError(t, err)
			assert.Equal(t, map[string]*judge.Router{"a": {}, "lost": nil, "refuses": nil}, reading.Routers)
			time.Sleep(rollout.ReadingInterval)
		}
		assert.Less(t, waited, stragglerTime+100*11*time.Millisecond, "the lost one is waited for once")

		m.list = func(context.Context) ([]corev1.Pod, error) { return nil, errors.New("the API server is down") }
		time.Sleep(2 * podListAge)
		_, err := m.read(t.Context())
		require.NoError(t, err)
	})
}

func TestNoRouterIsNoReading(t *testing.T) {
	for says, names := range map[string][]string{"has no pod": nil, "do not come": {"lost"}, "connection refused": {"refuses"}} {
		synctest.Test(t, func(t *testing.T) {
			m, _ := meterOf(names...)
			_, err := m.read(t.Context())
			assert.ErrorContains(t, err, says)
			time.Sleep(readingTimeout)
		})
	}
}
