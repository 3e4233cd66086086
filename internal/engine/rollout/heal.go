package rollout

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/fission/runtimes"
)

// healPods replaces the pods that Fission would leave unable to serve for good.
func (d *decider) healPods() {
	const pause = 30 * time.Second // between two pods, if the cause lasts
	for _, fn := range d.Functions {
		if !d.hasTraffic(fn.Name()) && !d.serves(fn) {
			continue
		}
		forgets := runtimes.Of(d.runtimeOf(fn)).ForgetsOnRestart
		for _, p := range d.Pods[fn.UID] {
			action := Action{Verb: ReplacePod, Pod: p, Reason: "its runtime has restarted, and lost its function"}
			isStuck := forgets && kube.Exits(p) > 0
			if slices.ContainsFunc(d.GaveUp, func(other corev1.Pod) bool { return other.UID == p.UID }) {
				action.Reason, isStuck = "its fetcher has given up", true
			}
			switch {
			case kube.IsEnding(p):
			case isStuck && d.isDue(p.CreationTimestamp.Add(pause)):
				d.act(action)
			case MayHaveGivenUp(p):
				d.DecideAfter(pause / 3) // only its log will tell
			}
		}
	}
}

// MayHaveGivenUp reports whether it is worth reading the log of a pod's fetcher. Under newdeploy that tries once.
func MayHaveGivenUp(p corev1.Pod) bool {
	return p.Labels[kube.LabelExecutor] == string(fission.Newdeploy) && !kube.IsReady(p) && !kube.IsEnding(p)
}

func (d *decider) runtimeOf(fn *kube.Object) string {
	if env := d.Objects[fn.Refers(fission.Environment)]; env != nil {
		return env.Runtime()
	}
	return ""
}
