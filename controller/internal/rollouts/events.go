package rollouts

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/control"
	"github.com/fission-krm/fission-krm/internal/fission"
)

var (
	factory = promauto.With(metrics.Registry)
	phases  = factory.NewGaugeVec(prometheus.GaugeOpts{
		Name: "fission_krm_rollout_phase", Help: "1 for the phase that a rollout is in.",
	}, []string{"namespace", "name", "phase"})
	weights = factory.NewGaugeVec(prometheus.GaugeOpts{
		Name: "fission_krm_rollout_weight", Help: "The percentage of requests that a canary gets.",
	}, []string{"namespace", "name"})
	verdicts = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "fission_krm_rollout_verdicts_total",
		Help: "Releases that have ended, as Ready or with the reason of a failure.",
	}, []string{"namespace", "name", "reason"})
	durations = factory.NewHistogram(prometheus.HistogramOpts{
		Name: "fission_krm_rollout_duration_seconds", Help: "The time from a change to its verdict.",
		Buckets: prometheus.ExponentialBuckets(1, 2, 12),
	})
)

func recordState(id fission.ID, status api.Status) {
	for _, phase := range api.Phases() {
		if phase != status.Phase {
			phases.DeleteLabelValues(id.Namespace, id.Name, string(phase))
		}
	}
	phases.WithLabelValues(id.Namespace, id.Name, string(status.Phase)).Set(1)
	weights.WithLabelValues(id.Namespace, id.Name).Set(float64(status.Weight))
}

func forgetState(id fission.ID) {
	for _, vector := range []*prometheus.MetricVec{phases.MetricVec, weights.MetricVec, verdicts.MetricVec} {
		vector.DeletePartialMatch(prometheus.Labels{"namespace": id.Namespace, "name": id.Name})
	}
}

// announce sends an Event for each piece of control.News.
func (r *Reconciler) announce(ctx context.Context, before *api.FissionRollout, now api.Status, hasChanged bool) {
	recordState(before.ID(), now)
	if !hasChanged {
		return
	}
	if (now.Phase == api.Failed) != (before.Status.Phase == api.Failed) {
		go r.wakeFlux(context.WithoutCancel(ctx), before)
	}
	subject := blank(fission.Rollout)
	subject.SetNamespace(before.Namespace)
	subject.SetName(before.Name)
	subject.SetUID(before.UID)
	for _, news := range control.NewsOf(before.Status, now) {
		if news.IsVerdict {
			verdicts.WithLabelValues(before.Namespace, before.Name, news.Reason).Inc()
		}
		if news.IsVerdict && !now.Since.IsZero() { // a rollout that is invalid has no release to time
			durations.Observe(time.Since(now.Since.Time).Seconds())
		}
		kind := corev1.EventTypeNormal
		if news.IsWarning {
			kind = corev1.EventTypeWarning
		}
		r.Events.Event(subject, kind, news.Reason, news.Message)
		if r.FluxEvents != nil { // which may take its time
			go r.tellFlux(context.WithoutCancel(ctx), before, kind, news.Reason, news.Message)
		}
	}
}
