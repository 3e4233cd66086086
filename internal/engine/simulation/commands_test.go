package simulation_test

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/fission-krm/fission-krm/internal/cluster/apply"
	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/cluster/operate"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// This file has the commands that people run with no checkout, and what must come of them. Each runs beside all else,
// and is open to the same mishaps as an engine.

// operating is what people have asked for.
type operating struct {
	// commands counts those that have begun, and commandsAtWork those that have not ended.
	commands, commandsAtWork int
	// retriesAtWork counts those of `retry`. One that a push overtakes acts on what has been pushed.
	retriesAtWork int
	// lastOutcome is the error of the last that has ended, and lastLine what it has ended with.
	lastOutcome error
	lastLine    string
	// wasRolledBack and wasApproved mean that someone has asked for that at some time.
	wasRolledBack, wasApproved bool
	// held has the functions whose rollback has ended well while nothing else happened, until the next command.
	held map[string]heldAt
	// approved has the code that someone may have seen waiting.
	approved map[code]bool
}

type heldAt struct {
	commit   int
	releases []string
}

type operation func(context.Context, operate.Operator) ([]*operate.Function, error)

// runs a command, and again for as long as a mishap stops it.
func (w *world) operate(name string, do operation, then func([]*operate.Function)) {
	w.commands++
	w.commandsAtWork++
	clear(w.held)
	commands, commits, wasQuiet := w.commands, len(w.commits), w.isQuiet() && w.commandsAtWork == 1
	w.after(w.between(name, time.Microsecond, time.Millisecond), func() {
		for again := true; again && !w.isOver; {
			p := w.startProcess(name, true)
			var functions []*operate.Function
			w.Unlock()
			functions, err := do(p.ctx, operate.Operator{Client: p.client, Namespace: namespace, Options: apply.Options{
				Prober: prober{p}, Progress: func([]apply.Pending) {}, Report: func(kubeapi.Event) {},
			}})
			w.Lock()
			p.kill()
			w.lastOutcome, w.lastLine = err, strings.Join(operate.Conclusion(functions, ""), "\n")
			w.tell("`%s` ends (%v): %s", name, err, w.lastLine)
			if again = p.downtime > 0 || err != nil && strings.Contains(err.Error(), "run this again"); again {
				w.sleep(max(p.downtime, time.Minute))
				clear(w.held)
			} else if err == nil && then != nil && wasQuiet && w.isQuiet() && commands == w.commands &&
				commits == len(w.commits) {
				then(functions)
			}
		}
		w.commandsAtWork--
	})
}

// isQuiet means that the engine has seen the last commit, and that nothing has been done to it.
func (w *world) isQuiet() bool {
	return !w.isDeploying && time.Since(w.deployedLast) > time.Second && w.mishaps+w.disturbances == 0 &&
		!w.hasLostALedger
}

func retry(w *world, f, _ *function, _ int) string {
	name := f.name
	w.operate("retry "+name, func(ctx context.Context, o operate.Operator) ([]*operate.Function, error) {
		w.Lock()
		clear(w.rejected)
		w.mayRetry = true
		w.retriesAtWork++
		w.Unlock()
		functions, err := o.Retry(ctx, name)
		w.Lock()
		w.retriesAtWork--
		w.Unlock()
		return functions, err
	}, nil)
	w.after(time.Second, w.deploy)
	return "someone runs `retry " + name + "`"
}

func approve(w *world, f, _ *function, _ int) string {
	name := f.name
	w.wasApproved = true
	w.operate("approve "+name, func(ctx context.Context, o operate.Operator) ([]*operate.Function, error) {
		w.Lock()
		clear(w.rejected)
		w.mayRetry = true
		for _, p := range w.commits {
			for _, f := range p.functions {
				w.approved[f.code] = true
			}
		}
		w.Unlock()
		return o.Approve(ctx, name)
	}, nil)
	return "someone runs `approve " + name + "`"
}

func rollBack(w *world, f, _ *function, _ int) string { return w.rollBackTo(f.name, 0) }

func rollBackToNumber(w *world, f, _ *function, n int) string { return w.rollBackTo(f.name, 1+n%3) }

func (w *world) rollBackTo(name string, to int) string {
	return w.rollBack(strings.TrimSuffix(fmt.Sprint(name, " --to ", to), " --to 0"),
		func(ctx context.Context, o operate.Operator) ([]*operate.Function, error) {
			return o.Rollback(ctx, name, to)
		})
}

func rollBackCommit(w *world, _, _ *function, n int) string {
	hash := hashOf(max(0, len(w.commits)-1-n%2))
	return w.rollBack("--commit "+hash[:7], func(ctx context.Context, o operate.Operator) ([]*operate.Function, error) {
		return o.RollbackCommit(ctx, hash[:7])
	})
}

func hashOf(commit int) string { return fmt.Sprintf("c%06d%033d", commit, 0) }

func (w *world) rollBack(args string, do operation) string {
	w.wasRolledBack = true
	w.forgetRoutesThatARollbackMayDrop()
	w.operate("rollback "+args, do, func(functions []*operate.Function) {
		for _, f := range functions {
			if f.IsHeldBack() {
				w.held[f.Name] = heldAt{len(w.commits) - 1, w.releasesServing(f.Name)}
			}
			w.checkIsBack(f)
		}
	})
	return "someone runs `rollback " + args + "`"
}

// checkIsBack holds that a rollback ends only once the triggers lead to what it says.
func (w *world) checkIsBack(f *operate.Function) {
	serving := f.Serving()
	if serving == nil || f.Hold == nil {
		return
	}
	for _, made := range serving.Makes {
		live := w.live.get(made.In(namespace))
		isOwn := live != nil && api.RolloutOf(live.Object.Object) == f.Name
		if made.Kind.IsTrigger() && isOwn && live.Refers(fission.Function).Name != serving.Function {
			w.breaks("a rollback ends before it is done: %s does not lead to %s", made.Name, serving.Function)
		}
	}
}

// releasesServing describes the Functions of one function that its own routes lead to.
func (w *world) releasesServing(name string) (releases []string) {
	for _, trigger := range w.live.list(fission.HTTPTrigger) {
		for _, s := range sharesOf(w.live, trigger) {
			if api.RolloutOf(s.function.Object.Object) == name && w.isInEveryCommit(name, triggerOf(trigger)) {
				releases = append(releases, w.runs(s.function))
			}
		}
	}
	slices.Sort(releases)
	return slices.Compact(releases)
}

func (w *world) isInEveryCommit(name string, t trigger) bool {
	return !slices.ContainsFunc(w.commits, func(p project) bool {
		return p.function(name) == nil || !slices.Contains(p.function(name).triggers, t)
	})
}

func (w *world) isRolledBack(name string) bool {
	return w.hasFailed(name) &&
		(strings.Contains(w.failures[name], "was rolled back") || strings.Contains(w.failures[name], "was called off"))
}

// isHeldUpByARollback is true of a function that is rolled back, of one that wants a route which such a one has, and of
// one whose rollback has lost a route to a push.
func (w *world) isHeldUpByARollback(f function) bool {
	return w.wasRolledBack && slices.ContainsFunc(w.head().functions, func(other function) bool {
		said := w.failures[other.name] // it is the router that says so if both have moved at once
		isRefused := strings.Contains(said, "belongs to the function") || strings.Contains(said, "RouteConflict")
		wantsItsRoute := strings.Contains(said, "to go back without it") || isRefused &&
			slices.ContainsFunc(w.head().functions, func(held function) bool { return w.isRolledBack(held.name) })
		return other.name == f.name && w.isRolledBack(f.name) ||
			wantsItsRoute && (other.name == f.name || f.group != "")
	})
}

// brokenHold holds that a rollback lasts until another release of the function or its group is pushed, and no longer.
func (w *world) brokenHold() string {
	for name, held := range w.held {
		differs := func(p project) bool { return !reflect.DeepEqual(p.unitOf(name), w.commits[held.commit].unitOf(name)) }
		switch {
		case w.hasLostALedger || w.disturbances > 0 || w.head().function(name) == nil:
		case differs(w.head()) && w.isRolledBack(name):
			return "a push does not end a rollback: " + name
		case slices.ContainsFunc(w.commits[held.commit:], differs):
		case !w.isRolledBack(name) || !slices.Equal(held.releases, w.releasesServing(name)):
			return fmt.Sprintf("a rollback does not hold: %s serves %q, and not %q", name, w.releasesServing(name),
				held.releases)
		}
	}
	return ""
}

// unitOf returns all of a commit that is rolled back with a function.
func (p project) unitOf(name string) project {
	f := p.function(name)
	unit := project{image: p.image, needsApproval: p.needsApproval && f != nil && f.group != ""}
	for _, other := range p.functions {
		if other.name == name || f != nil && f.group != "" && other.group == f.group {
			other.triggers = slices.SortedFunc(slices.Values(other.triggers),
				func(a, b trigger) int { return strings.Compare(a.name, b.name) })
			unit.functions = append(unit.functions, other)
		}
	}
	return unit
}

// lacksApproval is true of code that has needed one in each commit since its first, and has had none.
func (w *world) lacksApproval(c code) bool {
	first := slices.IndexFunc(w.commits, func(p project) bool {
		return slices.ContainsFunc(p.functions, func(f function) bool { return f.code == c })
	})
	return first > 0 && !w.approved[c] &&
		!slices.ContainsFunc(w.commits[first:], func(p project) bool { return !p.needsApproval })
}

// mendGroup does what the status of a group asks for, if a push has overtaken only a part of its rollback.
func (w *world) mendGroup() {
	for i, f := range w.head().functions {
		if w.hasFailed(f.name) && strings.Contains(w.failures[f.name], "only a part of its group") && !w.isOver {
			w.tell("%s", pick(int(w.draw("mend")%2), rollBack, retry)(w, &w.head().functions[i], nil, 0))
			w.comeToRest()
			w.deploy()
			w.comeToRest()
			return
		}
	}
}

// approveAll does so for as long as a release waits.
func (w *world) approveAll() {
	for range 2 * len(w.head().functions) {
		i := slices.IndexFunc(w.head().functions, func(f function) bool { return w.isWaiting(f.name) })
		if i < 0 || w.isOver {
			return
		}
		wasApproved := w.wasApproved
		w.tell("%s", approve(w, &w.head().functions[i], nil, 0))
		w.wasApproved = wasApproved // this one overrules nothing, and skips no step
		w.comeToRest()
		w.deploy()
		w.comeToRest()
	}
}

func (w *world) isWaiting(name string) bool {
	if w.isByApply() {
		return w.waiting[name]
	}
	return w.rolloutOf(name).Status.Phase == api.Waiting
}
