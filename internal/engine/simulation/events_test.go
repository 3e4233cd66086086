package simulation_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/collect"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// This file has what else happens beside Git: `gc`, drift and faults. They have the form of an edit.

func pick[T any](n int, all ...T) T { return all[n%len(all)] }

// lasting is how long a fault lasts.
func lasting(n int) time.Duration {
	const unit = time.Second + 7*time.Microsecond
	return pick(n, unit/2, 3*unit, 8*unit, 20*unit, 70*unit, 200*unit)
}

func (w *world) command(name string, run func(*process) error) {
	p := w.startProcess(name, false)
	_ = p.run(func() error { return run(p) }) // what it has done to the cluster is checked
	p.kill()
}

func collectGarbage(w *world, _, _ *function, _ int) string {
	w.command("gc", func(p *process) error {
		_, err := collect.GC{Namespaces: []string{namespace}, MinAge: time.Minute, Delete: true}.Run(p.ctx, p.client)
		return err
	})
	return "someone runs `gc --keep 0 --yes`"
}

// serving returns a trigger of a function, or the object of a kind that this leads to.
func (w *world) serving(f *function, kind fission.Kind, n int) *stored {
	triggers := slices.DeleteFunc(w.live.list(fission.TriggerKinds()...), func(o *stored) bool {
		return api.RolloutOf(o.Object.Object) != f.name || !slices.ContainsFunc(w.commits, func(p project) bool {
			return p.has(func(t trigger) bool { return t.name == o.id.Name })
		})
	})
	if len(triggers) == 0 {
		return nil
	}
	o := pick(n, triggers...)
	if !kind.IsTrigger() {
		o = w.live.get(o.Refers(fission.Function))
	}
	if o != nil && !kind.IsTrigger() && kind != fission.Function {
		o = w.live.get(o.Refers(kind))
	}
	return o
}

func deleteServing(kind fission.Kind) edit {
	return func(w *world, f, _ *function, n int) string {
		o := w.serving(f, kind, n)
		if o == nil {
			return ""
		}
		w.disturb()
		w.remove(nil, o.id)
		return "someone deletes " + o.id.String()
	}
}

func writtenByAnother() fields { return fields{"managedFields": []any{fields{"manager": "another"}}} }

func editServing(kind fission.Kind) edit {
	return func(w *world, f, _ *function, n int) string {
		o := w.serving(f, kind, n)
		if o == nil || o.id.Kind != kind {
			return ""
		}
		w.disturb()
		w.patch(o.id, fields{"metadata": writtenByAnother(), "spec": map[fission.Kind]fields{
			fission.Function:    {"package": fields{"functionName": "edited"}},
			fission.Environment: {"runtime": fields{"image": "edited"}},
			fission.HTTPTrigger: {"relativeurl": "/edited"},
		}[kind]})
		return "someone edits " + o.id.String()
	}
}

// blinkPackage deletes the one that is wanted, unless it serves. The deployer brings it back.
func blinkPackage(w *world, f, _ *function, _ int) string {
	id := f.render("")[2*len(f.codes())-2].ID()
	if w.live.get(id) == nil || slices.ContainsFunc(w.live.list(fission.Function), func(fn *stored) bool {
		return slices.Contains(fn.Targets(), id) && w.hasPassed[checked{fn.UID, codeOf(fn)}]
	}) {
		return ""
	}
	w.disturb()
	w.remove(nil, id)
	w.after(3*time.Second, w.deploy)
	return "someone deletes " + id.String() + ", and the deployer puts it back"
}

func replaceRollout(w *world, f, _ *function, _ int) string {
	if w.isByApply() || w.isDeploying {
		return ""
	}
	w.remove(nil, idOf(fission.Rollout, f.name))
	w.mishaps++
	w.deploy()
	return "someone deletes the FissionRollout " + f.name + ", and the deployer puts it back"
}

func spoilLedger(w *world, f, _ *function, n int) string {
	for _, o := range w.live.list(fission.ConfigMap) {
		if !strings.HasSuffix(o.id.Name, "."+f.name) && (n%4 != 3 || !strings.Contains(o.id.Name, "group")) {
			continue
		}
		w.hasLostALedger, w.mayRetry = true, w.isByApply() || w.mayRetry || w.mishaps > 0
		if w.mayRetry {
			clear(w.rejected)
		}
		for _, trigger := range w.live.list(fission.TriggerKinds()...) {
			for _, s := range sharesOf(w.live, trigger) { // nothing says any more that a backup's trigger came first
				w.hasPassed[checked{s.function.UID, codeOf(s.function)}] = true
			}
		}
		if n%2 == 0 {
			w.patch(o.id, fields{"data": fields{"ledger": "{damaged"}})
			return "someone damages " + o.id.String()
		}
		w.remove(nil, o.id)
		return "someone deletes " + o.id.String()
	}
	return ""
}

// restore loses the namespace, and brings back a backup without statuses, a kind at a time in any order.
func restore(w *world, _, _ *function, _ int) string { return w.restore() }

// restore brings back some kinds after all the others, in the order given.
func (w *world) restore(last ...fission.Kind) string {
	w.traps = nil
	w.comeToRest()
	if w.isOver {
		return ""
	}
	kinds := append(fission.Kinds(), fission.Rollout, fission.Secret, fission.ConfigMap)
	slices.SortFunc(kinds, func(a, b fission.Kind) int {
		return cmp.Or(slices.Index(last, a)-slices.Index(last, b), cmp.Compare(w.draw(string(a)), w.draw(string(b))))
	})
	kinds = slices.DeleteFunc(kinds, func(kind fission.Kind) bool { return len(w.live[kind]) == 0 })
	backup := w.live.list(kinds...)
	w.wasRestored = true
	w.disturb()
	for _, c := range w.controllers {
		c.kill()
	}
	for _, o := range backup {
		w.remove(nil, o.id)
	}
	w.loseConnectors()
	w.tell("the namespace is lost")
	w.sleep(time.Second)
	for _, o := range backup {
		w.sleep(w.between("restore", time.Millisecond, 2*time.Second))
		if w.disturbedAt = time.Now(); w.live.get(o.id) == nil {
			next := merged(o.fields, fields{"metadata": writtenByAnother()})
			delete(next, "status")
			restored := w.put(nil, o.id, next)
			w.hasPassed[checked{restored.UID, codeOf(o)}] = w.hasPassed[checked{o.UID, codeOf(o)}]
		} else if o.id.Kind == fission.ConfigMap {
			w.wasLedgerRemade = true
		}
	}
	return fmt.Sprint("a backup has been restored in the order ", kinds)
}

func writtenKinds() []fission.Kind {
	return []fission.Kind{"", "", fission.HTTPTrigger, fission.HTTPTrigger, fission.Function, fission.ConfigMap}
}

func setTrap(m mishap) edit {
	return func(w *world, _, _ *function, n int) string {
		t := &trap{mishap: m, kind: pick(n, writtenKinds()...), spares: n / 6 % 12, lasts: lasting(n / 72)}
		if t.kind != "" {
			t.spares %= 3
		}
		w.traps = append(w.traps, t)
		return " "
	}
}

func lagCache(w *world, _, _ *function, n int) string {
	kind := pick(n, fission.HTTPTrigger, fission.Function, fission.Rollout, fission.Package, fission.Environment,
		fission.ConfigMap)
	if w.isByApply() {
		return ""
	}
	w.stopCache(kind, lasting(n/6))
	return fmt.Sprintf("the cache of each %s stands still for %s", kind, lasting(n/6))
}

func (w *world) stopCache(kind fission.Kind, lasts time.Duration) {
	w.lagUntil[kind] = time.Now().Add(lasts)
	w.mishaps++
}

func refuseWrites(w *world, _, _ *function, n int) string {
	kind := pick(n, fission.HTTPTrigger, fission.HTTPTrigger, fission.TimeTrigger, fission.Function, fission.ConfigMap)
	r := refusal{until: time.Now().Add(lasting(n / 5)), spares: n / 30 % 3, status: pick(n/90, 404, 403, 500)}
	w.refusals[kind] = r
	w.mishaps++
	return fmt.Sprintf("after %d more, the server refuses each write of a %s for %s (status %d)", r.spares, kind,
		lasting(n/5), r.status)
}

func restartRouter(w *world, _, _ *function, _ int) string {
	w.count()
	w.startedAt = time.Now()
	clear(w.calls)
	clear(w.hung)
	return "the router restarts"
}

func blindJudge(w *world, _, _ *function, n int) string {
	w.blindUntil = time.Now().Add(lasting(n % 4))
	return fmt.Sprint("the router cannot be read for ", lasting(n%4))
}

func breakDatabase(w *world, _, _ *function, n int) string {
	lasts := lasting(1 + n%3) // the judge's own tests measure what shorter ones do
	w.takeDatabaseDown(lasts)
	return fmt.Sprint("the database is down for ", lasts)
}

func breakRegistry(w *world, f, _ *function, n int) string {
	w.unpullableUntil[f.name] = time.Now().Add(lasting(n))
	return fmt.Sprintf("the image of %s cannot be pulled for %s", f.name, lasting(n))
}

func startSecondEngine(w *world, _, _ *function, n int) string {
	w.mishaps++
	if !w.isByApply() {
		w.after(lasting(n), w.startController(w.fresh("controller "), false).kill)
		return fmt.Sprint("a second controller runs for ", lasting(n))
	}
	if w.running != 1 || w.isDue {
		return ""
	}
	w.running++
	w.after(time.Microsecond, func() {
		w.applyOnce("a second apply")
		w.running--
	})
	return "a second `apply` starts"
}
