package simulation_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// This file has what must be true once faults have stopped.

// comeToRest waits until nothing has been written for longer than any pause of the engine's.
func (w *world) comeToRest() {
	quiet := 16 * time.Minute
	if w.isByApply() {
		quiet = time.Minute
	}
	w.lastWrite = time.Now()
	for start := time.Now(); !w.isOver && (w.isDeploying || w.commandsAtWork > 0 || time.Since(w.lastWrite) < quiet); {
		if w.sleep(time.Minute); time.Since(start) > 4*time.Hour {
			w.breaks("the engine never stops writing")
		}
	}
}

func (w *world) checkAtRest() {
	w.sleep(lasting(5))
	w.unsprung, w.traps = len(w.traps), nil
	w.comeToRest()
	if w.disturbances+w.mishaps > 0 || w.hasLostALedger || len(w.unpullableUntil) > 0 || !w.blindUntil.IsZero() ||
		w.hadOutage || len(w.commits) > 2 || w.commands > 0 {
		w.deploy() // as a deployer does by itself, and CI when someone runs it again
		w.comeToRest()
	}
	if w.isByApply() && w.lastExit != nil { // a run that fails does not wait for requests to end
		w.deploy()
		w.comeToRest()
	}
	w.mendGroup()
	w.approveAll()
	for _, check := range []func() string{w.outcomes, w.brokenHold, w.failingCode, w.mixedGroup, w.strayMessages, w.leftover} {
		if w.isOver {
			return
		}
		if fault := check(); fault != "" {
			w.breaks("%s", fault)
		}
	}
}

func (w *world) hasFailed(name string) bool {
	if w.isByApply() {
		return w.lastExit != nil && w.failures[name] != ""
	}
	return node.Text(w.live.get(idOf(fission.Rollout, name)).Node, "status", "phase") == string(api.Failed)
}

func isBad(f function) bool {
	return !f.code.is(good) || f.hasTakenPath() || f.hasInvalidCORS || f.executor != ""
}

// outcomes holds that each function is as a fresh install would have it, or else has its last good release.
func (w *world) outcomes() string {
	head := w.head()
	if w.isByApply() && w.lastExit != nil && len(w.failures) == 0 {
		return fmt.Sprint("`apply` fails for good: ", w.lastExit)
	}
	for _, f := range head.functions {
		mayFail := slices.ContainsFunc(head.functions, func(other function) bool {
			return isBad(other) && (other.name == f.name || f.group != "" && other.group == f.group)
		})
		lack := w.lackOf(head, f, nil)
		switch r := w.live.get(idOf(fission.Rollout, f.name)); {
		case w.hasFailed(f.name) && !mayFail && !w.isHeldUpByARollback(f):
			return fmt.Sprintf("a good release has failed for good: %s: %s", f.name, w.failures[f.name])
		case w.hasFailed(f.name):
			if lack := w.lackOfLastGood(f); lack != "" {
				return "a function that has failed is without its last good release: " + lack
			}
		case r != nil && node.Text(r.Node, "status", "phase") != string(api.Ready):
			return fmt.Sprintf("a rollout never ends: %s: %s", f.name, node.Text(r.Node, "status", "message"))
		case lack != "":
			return "what is wanted does not serve in the end: " + lack
		case f.isStable && w.live.get(idOf(fission.Function, f.name)) == nil:
			return "a function does not get its stable name back: " + f.name
		}
	}
	return ""
}

func (w *world) lackOfLastGood(f function) (lack string) {
	since, wasReady := w.readyAt[f.name]
	// Without a ledger, nothing says what has been deleted or edited. `apply` trusts one only so far.
	lacksALedger := w.hasLostALedger || w.wasLedgerRemade && w.disturbances > 1 // the restore itself is one
	if !wasReady || w.disturbances > 0 && (lacksALedger || w.isByApply() && w.disturbances+len(w.commits) > 3) {
		return ""
	}
	if w.wasRolledBack {
		since = 0
	}
	for _, p := range slices.Backward(w.commits[since:]) {
		if p.function(f.name) == nil {
			continue
		}
		isAnothers := func(t trigger) bool {
			// If a push has overtaken a restore, a stand-in may have the route.
			return w.wasRestored && w.isServed(t.routes()[0]) || slices.ContainsFunc(w.commits[since:], func(later project) bool {
				return slices.ContainsFunc(later.functions, func(other function) bool {
					return other.name != f.name && slices.ContainsFunc(other.triggers, func(o trigger) bool {
						return o.kind == t.kind && o.name == t.name || o.sharesARouteWith(t)
					})
				})
			})
		}
		whole, before := *p.function(f.name), *p.function(f.name)
		before.code, before.previous = before.codes()[0], ""
		if lack = w.lackOf(p, whole, isAnothers); lack == "" || w.lackOf(p, before, isAnothers) == "" {
			return ""
		}
	}
	return lack
}

// failingCode holds that no code serves that fails its requests, where the engine had a good release to judge it by.
func (w *world) failingCode() string {
	for _, trigger := range w.live.list(fission.TriggerKinds()...) {
		for _, s := range sharesOf(w.live, trigger) {
			if codeOf(s.function).is(failing) && w.couldJudge(api.RolloutOf(s.function.Object.Object)) {
				return fmt.Sprintf("code that fails its requests serves: %s", s.function.id.Name)
			}
		}
	}
	return ""
}

func (w *world) couldJudge(name string) bool {
	since, wasGood := w.goodAt[name]
	// If the good Function goes with its ledger, nothing is left to go back to.
	mayKnowNothing := w.hasLostALedger && (w.isByApply() || w.mishaps+w.disturbances > 0)
	mayKnowNothing = mayKnowNothing || w.hadNoClients || w.hadOutage
	if !wasGood || w.requestsPerSecond == 0 || mayKnowNothing || w.wasApproved || w.hasServedFailingCode {
		return false
	}
	return !slices.ContainsFunc(w.commits[since:], func(p project) bool {
		return !slices.ContainsFunc(p.function(name).triggers, func(t trigger) bool {
			return t.kind == fission.HTTPTrigger && t.address != takenPath
		})
	})
}

// mixedGroup holds that what serves of a group is a set that some commit had.
func (w *world) mixedGroup() string {
	serving := map[string][]string{}
	for _, f := range w.head().functions {
		for _, fn := range w.live.list(fission.Function) {
			isRouted := slices.ContainsFunc(w.commits, func(p project) bool {
				return p.function(f.name) != nil && slices.ContainsFunc(p.function(f.name).triggers, func(t trigger) bool {
					live := w.live.get(idOf(t.kind, t.name))
					return live != nil && slices.Contains(live.Targets(), fn.id)
				})
			})
			if f.group != "" && api.RolloutOf(fn.Object.Object) == f.name && isRouted {
				serving[f.name] = append(serving[f.name], w.runs(fn))
			}
		}
	}
	if w.hasLostALedger || slices.ContainsFunc(w.commits, func(p project) bool {
		for name, releases := range serving {
			f := p.function(name)
			if f == nil && w.wasRolledBack { // one that has come since stays
				continue
			}
			if f == nil || !slices.ContainsFunc(f.codes(), func(c code) bool {
				return slices.Contains(releases, p.release(*f, c))
			}) {
				return false
			}
		}
		return true
	}) {
		return ""
	}
	return fmt.Sprint("a group serves a set that no commit had: ", serving)
}

// awaitsItsRollout is true of a backup's ledger until the controller sees that, which a deployer may prune first.
func awaitsItsRollout(o *stored) bool {
	l, _ := ledger.DataOf(o.Object.Object).Ledger()
	return l != nil && !l.Owner.IsApply() && l.Owner.UID != "" && l.Owner.UID != o.UID && l.RemovedAt.IsZero()
}

// leftover names something that a fresh install would not have, apart from what is kept for going back.
func (w *world) leftover() string {
	head, isNeeded := w.head(), map[fission.ID]bool{}
	isUndecided := func(f function) bool { return w.hasFailed(f.name) || f.previous != "" }
	if w.hasLostALedger || slices.ContainsFunc(head.functions, isUndecided) {
		return "" // a route may wait for its next owner, with all that it needs
	}
	if slices.ContainsFunc(w.live.list(fission.ConfigMap), awaitsItsRollout) {
		return ""
	}
	for _, o := range head.render("") {
		isNeeded[o.ID()] = o.Kind() != fission.Function
	}
	for _, o := range w.live.list(append(fission.TriggerKinds(), fission.Function, fission.Package, fission.Environment,
		fission.Secret, fission.ConfigMap)...) {
		owner := o.LogicalName()
		if o.id.Kind == fission.Secret {
			owner, _, _ = strings.Cut(o.id.Name, "-")
		}
		f, isKept := head.function(owner), false
		switch o.id.Kind {
		case fission.Function:
			isKept = f != nil && len(f.triggers) == 0 && w.runs(o) == head.release(*f, f.code)
		case fission.Package, fission.Secret: // a commit that the engine never saw leaves what no deployer prunes
			isKept = f != nil || !w.wasReady[o.id] || o.id.Kind == fission.Secret && w.tool != byFlux
			isKept = isKept || o.id.Kind == fission.Secret && len(head.functions) > 0 && w.wasShared
			isKept = isKept || o.id.Kind == fission.Secret && w.wasRestored // if a new ledger has come before the old
		case fission.Environment:
			isKept = o.id.Name == "python" && (w.tool != byFlux && !w.isByApply() || !w.wasReady[o.id])
		case fission.ConfigMap:
			isKept = len(head.functions) > 0 && len(w.live[fission.ConfigMap]) <= len(head.functions)+1
			// A ledger waits to remove the Environment until `gc` has removed such a Package.
			isKept = isKept || len(head.functions) == 0 && len(w.live[fission.Package]) > 0
		}
		if !isNeeded[o.id] && !isKept {
			return "something is left over: " + o.id.String()
		}
		for _, id := range o.Targets() {
			isNeeded[id] = true
		}
	}
	return ""
}
