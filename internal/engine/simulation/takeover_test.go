package simulation_test

import (
	"testing"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// forgetTheEngine makes what is live look as if another tool had deployed it.
func forgetTheEngine(w *world) {
	for _, o := range w.live.list(fission.Environment, fission.Function, fission.HTTPTrigger, fission.TimeTrigger) {
		w.patch(o.id, fields{"metadata": fields{"annotations": fields{
			api.AnnotationRollout: nil, api.AnnotationRelease: nil, api.AnnotationRevision: nil,
			api.AnnotationCopy: nil, fission.AnnotationRendered: nil,
		}}})
	}
	w.remove(nil, ledgerOf("a"))
	w.remove(nil, ledgerOf("b"))
	w.hasLostALedger = true
}

func TestWhatAnotherToolHasDeployed(t *testing.T) {
	// What serves is plain, and on another image than is wanted, while its successor has failed.
	begin := func(steps ...step) []step {
		return append([]step{
			change(a, setImage), change(a, setCode(unloadable)).and(settled), do(forgetTheEngine).and(settled),
		}, steps...)
	}
	// Argo CD prunes what it has deployed earlier once all that it deploys now is ready.
	prunesOnceReady := do(func(w *world) {
		fn := w.live.get(w.live.get(idOf(fission.HTTPTrigger, "a")).Refers(fission.Function))
		env := fn.Refers(fission.Environment)
		var look func()
		look = func() {
			if !w.statusOfA().IsReady() {
				w.after(time.Second, look)
				return
			}
			if phase := w.statusOfA().Phase; phase != api.Ready {
				w.breaks("the way back is pruned while the release is %s", phase)
			}
			w.tell("the deployer prunes %s and %s", fn.id, env)
			w.remove(nil, fn.id)
			w.remove(nil, env)
		}
		look()
	})
	isReady := holds("it is Ready", func(w *world) bool { return w.statusOfA().IsReady() })
	const next = "/a=a.good3 /b=b.good @daily=a.good3"
	playRows(t, map[string]row{
		"is repaired while its successor has failed": {
			tools: onlyController(), serves: untouched,
			steps: []step{
				change(a, setCode(unloadable)).and(settled), do(forgetTheEngine).and(settled),
				happen(deleteServing(fission.Function)),
			},
		},
		"also if that has another image": {
			tools: onlyController(), serves: untouched, steps: begin(happen(deleteServing(fission.Function))),
		},
		"is not given up to be pruned before the observation has ended": {
			tools: onlyController(), serves: next, steps: begin(prunesOnceReady, change(a, setCode(good))),
		},
		"which then does not wait for a schedule": {
			tools: onlyController(), adjust: atRate(0), serves: next,
			steps: begin(prunesOnceReady, change(a, setCode(good)).and(2*time.Minute), isReady),
		},
		"is a way back after it has been pruned": {
			tools: onlyController(), serves: untouched,
			steps: begin(prunesOnceReady, change(a, setCode(good)).and(settled), rollsBack()),
		},
	})
}
