package simulation_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/cluster/operate"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/driver"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

func ledgerOf(name string) fission.ID { return ledger.IDOf(idOf(fission.Rollout, name)) }

// rewriteLedger is what someone may do who can only edit ConfigMaps.
func rewriteLedger(rewrite func(ledger.Data)) step {
	return do(func(w *world) {
		data := ledger.DataOf(w.live.get(ledgerOf("a")).Object.Object)
		rewrite(data)
		w.patch(ledgerOf("a"), fields{"data": fieldsOf(data.Object(ledgerOf("a")))["data"]})
		w.hasLostALedger = true
		w.deploy()
	})
}

func TestALedgerThatIsSpoiltTakesNoRouteDownAndDeletesNothing(t *testing.T) {
	rows := map[string]row{}
	for name, spoil := range map[string]step{
		"deleted":            happen(spoilLedger).with(1),
		"damaged":            happen(spoilLedger).with(0),
		"empty":              rewriteLedger(func(d ledger.Data) { d["ledger"] = "{}" }),
		"without a revision": rewriteLedger(func(d ledger.Data) { d["ledger"] = strings.Replace(d["ledger"], `"stable":3`, `"stable":9`, 1) }),
		"with a null in it": rewriteLedger(func(d ledger.Data) {
			d["ledger"] = strings.Replace(d["ledger"], `"revisions":[`, `"revisions":[null,`, 1)
		}),
		"beyond its kinds": rewriteLedger(func(d ledger.Data) {
			d["kinds"], d["ledger"] = "", strings.Replace(d["ledger"], `"objects":[`, `"objects":[{"kind":"Secret","name":"other","isOurs":true},`, 1)
		}),
		"with two trials": rewriteLedger(func(d ledger.Data) {
			d["ledger"] = strings.Replace(d["ledger"], `"Good"`, `"Passed","weight":100,"evidence":{}`, 2)
		}),
		"with cut manifests":  rewriteLedger(func(d ledger.Data) { d["revision-3"] = d["revision-3"][:40] }),
		"with null manifests": rewriteLedger(func(d ledger.Data) { d["revision-3"] = `{"function": null, "triggers": [null]}` }),
	} {
		for state, last := range map[string]edit{"at rest": setMaxScale, "after a failure": setCode(unloadable)} {
			var before []string
			kinds := append(fission.Kinds(), fission.Secret)
			next := change(a, setCode(good)).and(settled)
			rows[name+" "+state] = row{
				tools: []tool{byFlux, byApply}, settings: quickly, serves: "/a=a.good2 /b=b.good @daily=a.good2",
				steps: []step{next, next, change(a, last).and(settled), do(func(w *world) { before = w.names(kinds...) }), spoil},
				then:  func(t *testing.T, w *world) { assert.Equal(t, before, w.names(kinds...), w.report()) },
			}
		}
	}
	playRows(t, rows)
}

func TestALedgerThatIsLostDuringATrialLosesNoRouteThatTheTrialDrops(t *testing.T) {
	playRows(t, map[string]row{"a method": {
		tools: onlyController(), adjust: func(s *setting) { s.methods = getAndPost },
		steps: []step{
			change(a, setCode(failing)), change(a, onTrigger(changeMethods)), until("/a=a.failing1"),
			happen(spoilLedger).with(1),
		},
		serves: "/a=a.good /b=b.good @daily=a.good POST:/a=a.good POST:/b=b.good",
	}})
}

// Such a ledger would delete what is left, and would know of no verdict if a backup brought the rollout back.
func TestALedgerThatGoesAsARemovalBeginsIsNotMadeAgain(t *testing.T) {
	var outcome driver.Outcome
	var err error
	removeWithoutLedger := do(func(w *world) {
		c, id := w.controllers[0], idOf(fission.Rollout, "a")
		w.hasLostALedger = true
		for _, gone := range []fission.ID{id, ledgerOf("a")} {
			w.remove(nil, gone)
			c.cache.set(gone, nil)
		}
		err = c.run(func() (err error) {
			outcome, err = c.loop.Engine.Remove(c.ctx, c, id, false) // as the loop does, having just seen the ledger
			return err
		})
		w.deploy()
	})
	row{
		tools: onlyController(), serves: untouched, steps: []step{removeWithoutLedger},
		then: func(t *testing.T, w *world) {
			require.NoError(t, err)
			assert.Zero(t, len(outcome.Written)+len(outcome.Deleted), w.report())
		},
	}.play(t, &installations{})
}

func TestALedgerThatIsTooNewIsLeftAlone(t *testing.T) {
	var writes int
	row{
		serves: untouched,
		steps: []step{
			rewriteLedger(func(d ledger.Data) { d["version"] = "99" }).and(settled),
			do(func(w *world) {
				if writes = w.writes; !strings.Contains(w.failures["a"], "a newer fission-krm has written it") {
					w.breaks("it says %q", w.failures["a"])
				}
			}),
			happen(spoilLedger).with(1),
		},
		then: func(t *testing.T, _ *world) { assert.LessOrEqual(t, writes, 1, "only a status") },
	}.play(t, &installations{})
}

// No admission policy guards the ledger here, so `apply` must not lend its rights to whoever has edited it.
func TestApplyWritesNothingThatOnlyALedgerVouchesFor(t *testing.T) {
	forge := func(from, to string) row {
		return row{
			tools: onlyApply(), serves: untouched,
			steps: []step{
				change(a, setCode(unloadable)).and(settled),
				rewriteLedger(func(d ledger.Data) {
					for _, key := range []string{"ledger", "revision-1"} {
						d[key] = strings.ReplaceAll(d[key], from, to)
					}
				}),
			},
			then: func(t *testing.T, w *world) {
				assert.Empty(t, w.lackOf(w.commits[0], w.commits[0].functions[a], nil))
				for _, o := range w.live.list(fission.Kinds()...) {
					assert.NotContains(t, node.Canonical(o.Node), "forged")
				}
			},
		}
	}
	playRows(t, map[string]row{
		"other code":      forge(`"functionName":"good"`, `"functionName":"forged"`),
		"another image":   forge(`"image":"python"`, `"image":"forged"`),
		"another path":    forge(`"/a"`, `"/forged"`),
		"another trigger": forge(`"nightly"`, `"forged"`),
	})
}

// `invoke` sends a token to that router.
func TestACommandTakesNoRouterThatOnlyALedgerVouchesFor(t *testing.T) {
	row{tools: onlyApply(), serves: untouched, then: func(t *testing.T, w *world) {
		data := ledger.DataOf(w.live.get(ledgerOf("a")).Object.Object)
		l, err := data.Ledger()
		require.NoError(t, err)
		l.Owner.Controller, l.Wanted.Settings.Router = "forged", "http://forged"
		w.Lock()
		w.isOver = false
		w.patch(ledgerOf("a"), fields{"data": fieldsOf(l.Data().Object(ledgerOf("a")))["data"]})
		p := w.startProcess("invoke", false)
		w.Unlock()
		project, err := operate.Project(t.Context(), p.client, namespace, "a")
		require.NoError(t, err)
		assert.Empty(t, project.Rollouts[0].Spec.Settings.Router)
	}}.play(t, &installations{})
}

// beforeLedgers makes the cluster as the engine of 027491f would have it: with a record on a's triggers.
func beforeLedgers(record func(w *world, old, newer string) string) step {
	return do(func(w *world) {
		for _, p := range w.processes {
			p.kill()
		}
		l, _ := ledger.DataOf(w.live.get(ledgerOf("a")).Object.Object).Ledger()
		written := record(w, l.Revision(1).Function,
			"a-"+api.Digest(w.head().functions[a].render("")[0].Name(), "a-secret"))
		for _, o := range w.live.list(fission.HTTPTrigger, fission.TimeTrigger, fission.Function, fission.Rollout) {
			marks := fields{api.AnnotationRevision: nil, api.AnnotationSeal: nil, api.AnnotationHeldBack: nil}
			if o.id.Kind.IsTrigger() && api.RolloutOf(o.Object.Object) == "a" {
				marks["fission-krm.dev/record"] = written
			}
			w.patch(o.id, fields{"metadata": fields{"annotations": marks}})
			if o.id.Kind == fission.Rollout {
				w.patch(o.id, fields{"status": nil})
			}
		}
		for _, o := range w.live.list(fission.ConfigMap) {
			w.remove(nil, o.id)
		}
		w.functionsBefore = w.names(fission.Function)
		w.deploy()
	})
}

func TestWhatAnEngineWithoutLedgersHasLeftIsTakenOver(t *testing.T) {
	onTrial := beforeLedgers(func(_ *world, old, newer string) string {
		return fmt.Sprintf(`{"sequence": 2, "trial": {"new": %q, "old": %q}}`, newer, old)
	})
	turnedBack := beforeLedgers(func(w *world, old, newer string) string {
		failure, _ := json.Marshal(api.Failure{Reason: api.ReasonTurnedBack, Message: "it was turned back before"})
		return fmt.Sprintf(`{"sequence": 3, "rejected": {"new": %q, "old": %q, "target": %q, "failure": %s}}`, newer, old,
			w.rolloutOf("a").Digest(), failure)
	})
	startsNoFunction := func(t *testing.T, w *world) { assert.Subset(t, w.functionsBefore, w.names(fission.Function)) }
	playRows(t, map[string]row{
		"at rest": {
			steps:  []step{beforeLedgers(func(*world, string, string) string { return `{"sequence": 1}` })},
			serves: untouched, then: startsNoFunction,
		},
		"in a canary that is good": {
			settings: `{"canary": {"steps": [50], "interval": "20s"}}`, then: startsNoFunction,
			steps: []step{change(a, setCode(good)), until("+"), onTrial}, serves: "/a=a.good1 /b=b.good @daily=a.good1",
		},
		"just after a move to code that fails": {
			steps:  []step{killAfterWriting(fission.TimeTrigger, time.Minute), change(a, setCode(failing)), until("@daily=a.failing1"), onTrial},
			serves: untouched, then: hasFailed("a", "was turned back"),
		},
		"with a release turned back": {
			steps:  []step{change(a, setCode(failing)).and(settled), turnedBack},
			serves: untouched, then: hasFailed("a", "it was turned back before"),
		},
	})
}
