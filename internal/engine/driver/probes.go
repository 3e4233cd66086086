package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/engine/probe"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/parallel"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// checksAtOnce bounds the checks that load code in one namespace at one time.
const checksAtOnce = 16

// Prober is all that the engine learns from pods and routers, rather than from objects. probe.Cluster explains it.
type Prober interface {
	Reach(context.Context, *api.FissionRollout) error
	ReadPlatform(context.Context, *api.FissionRollout) rollout.Platform
	ReadConnector(_ context.Context, trigger fission.ID) (kube.Connector, error)
	Check(
		_ context.Context, _ *api.FissionRollout, _ rollout.Probe, report func(phase api.Phase, message string),
	) (_ rollout.Finding, keepWarm func(), _ error)
	ReadTraffic(context.Context, *api.FissionRollout) (judge.Reading, error)
	HasGivenUp(context.Context, corev1.Pod) bool
	ReadLog(context.Context, []corev1.Pod) string
}

type runningProbe struct {
	rollout.Progress
	stop context.CancelFunc
}

func (m *memory) progress() map[rollout.ProbeKey]rollout.Progress {
	m.Lock()
	defer m.Unlock()
	all := map[rollout.ProbeKey]rollout.Progress{}
	for key, running := range m.probes {
		all[key] = running.Progress
	}
	return all
}

func (m *memory) stopProbes(except []rollout.Probe) {
	m.Lock()
	defer m.Unlock()
	for key, running := range m.probes {
		if !slices.ContainsFunc(except, func(p rollout.Probe) bool { return p.ProbeKey == key }) {
			running.stop()
			delete(m.probes, key)
		}
	}
}

// runProbes makes the running probes those that are wanted. They outlast the step that starts them.
func (d *Driver) runProbes(ctx context.Context, r *api.FissionRollout, m *memory, wanted []rollout.Probe) {
	m.stopProbes(wanted)
	m.Lock()
	defer m.Unlock()
	for _, request := range wanted {
		if m.probes[request.ProbeKey] != nil {
			continue
		}
		ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
		running := &runningProbe{stop: stop}
		m.probes[request.ProbeKey] = running
		report := func(progress rollout.Progress) {
			m.Lock()
			isNews := running.Progress != progress
			running.Progress = progress
			m.Unlock()
			if isNews {
				d.Wake(r.ID())
			}
		}
		copied := *r
		d.probing.Go(func() { d.probe(ctx, &copied, request, report) })
	}
}

func (d *Driver) probe(
	ctx context.Context, r *api.FissionRollout, request rollout.Probe, report func(rollout.Progress),
) {
	var found rollout.Finding
	var keepWarm func()
	err := parallel.Protect(func() (err error) {
		if !request.IsReturn {
			release, err := d.takeSlot(ctx, r.Namespace)
			if err != nil {
				return err
			}
			defer release()
		}
		found, keepWarm, err = d.Prober.Check(ctx, r, request, func(phase api.Phase, message string) {
			report(rollout.Progress{Phase: phase, Message: message})
		})
		return err
	})
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		report(failureOf(request, err))
		return
	}
	if d.Checks(request.Function.Object) && !request.OnlyWarms {
		d.Report(kubeapi.Event{ID: request.Function.ID(), Action: kubeapi.Checked, Reason: found.Caveat})
	}
	report(rollout.Progress{Passed: &found})
	keepWarm()
}

func failureOf(request rollout.Probe, err error) rollout.Progress {
	if obstacle, isOne := errors.AsType[*rollout.Obstacle](err); isOne {
		message := text.Visible(obstacle.Error())
		return rollout.Progress{Failure: &api.Failure{Reason: obstacle.Reason, Message: message, IsTransient: true}}
	}
	verdict, isVerdict := errors.AsType[*probe.Error](err)
	if !isVerdict {
		verdict = &probe.Error{Cause: err.Error(), IsTransient: true}
	}
	return rollout.Progress{Log: verdict.Log, Failure: &api.Failure{
		Reason: api.ReasonCheckFailed, IsTransient: verdict.IsTransient,
		Message: fmt.Sprintf("%s failed its check: %s", request.Function.ID(), text.Visible(verdict.Cause)),
	}}
}

func (d *Driver) takeSlot(ctx context.Context, namespace string) (release func(), _ error) {
	d.mu.Lock()
	slots := d.slots[namespace]
	d.mu.Unlock()
	select {
	case slots <- struct{}{}:
		return func() { <-slots }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
