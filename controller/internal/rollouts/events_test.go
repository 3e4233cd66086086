package rollouts

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/fission-krm/fission-krm/internal/engine/api"
)

func TestOnlyAReleaseThatHasBegunIsTimed(t *testing.T) {
	events := record.NewFakeRecorder(2)
	r := &Reconciler{Events: events}
	failed := api.Status{Phase: api.Failed, Failure: &api.Failure{Reason: "Invalid"}}
	before := &api.FissionRollout{Status: failed}
	count, seconds := timedSoFar(t)

	failed.Message = "it has no function"
	r.announce(t.Context(), before, failed, true)
	failed.Message, failed.Since = "it does not load", metav1.NewTime(time.Now().Add(-time.Hour))
	r.announce(t.Context(), before, failed, true)

	assert.Len(t, events.Events, 2)
	countAfter, secondsAfter := timedSoFar(t)
	assert.Equal(t, count+1, countAfter)
	assert.InEpsilon(t, time.Hour.Seconds(), secondsAfter-seconds, 0.5)
}

func timedSoFar(t *testing.T) (count uint64, seconds float64) {
	t.Helper()
	families, err := metrics.Registry.Gather()
	require.NoError(t, err)
	for _, family := range families {
		if family.GetName() == "fission_krm_rollout_duration_seconds" {
			histogram := family.GetMetric()[0].GetHistogram()
			return histogram.GetSampleCount(), histogram.GetSampleSum()
		}
	}
	require.Fail(t, "the histogram is not registered")
	return 0, 0
}
