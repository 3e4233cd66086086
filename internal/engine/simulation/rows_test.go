package simulation_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/cluster/apply"
	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// Each history here has once gone wrong. All promises hold in them as in a random one, and each says how it must end.

func TestKills(t *testing.T) {
	const hold = `{"minRequests": 60, "canary": {"steps": [10], "interval": "10s", "onLowTraffic": "hold"}}`
	var runs []string
	interrupt := do(func(w *world) {
		last := w.processes[len(w.processes)-1]
		last.downtime = time.Hour
		last.cancel()
	})
	playRows(t, map[string]row{
		"just after a move to code that fails, and 70 s pass": {
			steps:  []step{killAfterWriting(fission.HTTPTrigger, 70*time.Second), change(a, setCode(failing))},
			serves: untouched, then: hasFailed("a", "was turned back"),
		},
		"the same, and the router restarts meanwhile": {
			steps: []step{
				killAfterWriting(fission.HTTPTrigger, 70*time.Second), change(a, setCode(failing)),
				until("/a=a.failing1"),
				do(func(w *world) { w.sleep(69 * time.Second) }), happen(restartRouter),
			},
			serves: untouched, then: hasFailed("a", "was turned back"),
		},
		"SIGTERM while `apply` observes": {
			tools: onlyApply(), serves: "/a=a.good1 /b=b.good @daily=a.good1",
			steps: []step{
				change(a, setCode(good)), until("/a=a.good1"), interrupt, until(untouched),
			},
		},
		"SIGTERM during a group's canary": {
			tools: onlyApply(), settings: inSteps, adjust: inAGroup, serves: "/a=a.good1 /b=b.good2 @daily=a.good1",
			steps: []step{
				change(a, setCode(good)), change(b, setCode(good)), until("+"), interrupt, until(untouched),
			},
		},
		"a second controller starts while the first has a cache that stands still": {
			tools: onlyController(), settings: inSteps, serves: second,
			steps: []step{
				stopCacheOf(fission.HTTPTrigger, 3*time.Minute),
				killAfterWriting(fission.HTTPTrigger, time.Second), change(a, setCode(good)).and(30 * time.Second),
				happen(startSecondEngine).with(4),
			},
			then: func(t *testing.T, w *world) { assert.Less(t, w.writes, 100) },
		},
		"two controllers have different things to say, as one's cache stands still": {
			tools: onlyController(), serves: second,
			steps: []step{
				stopCacheOf(fission.Package, 3*time.Minute), do(func(w *world) { w.longestBuild = time.Minute }),
				change(a, setCode(good)).and(3 * time.Second), happen(startSecondEngine).with(4),
			},
			then: func(t *testing.T, w *world) { assert.Less(t, w.writes, 100) },
		},
		"while the Function that serves is repaired, and the next release fails its requests": {
			tools: onlyApply(), serves: untouched, then: hasFailed("a", "was turned back"),
			adjust: func(s *setting) { s.requestsPerSecond = 2 },
			steps: []step{
				happen(editServing(fission.Function)), killAfterWriting(fission.Function, 70*time.Second),
				change(a, setCode(failing)),
			},
		},
		"while a group's release renames a schedule, and then its function is renamed": {
			tools: onlyApply(), adjust: inAGroup, serves: "/a=f3.good /b=b.good /t2=b.good @daily=f3.good",
			steps: []step{
				lay(trap{mishap: killed, kind: fission.TimeTrigger, spares: 2, lasts: 200 * time.Second}),
				change(a, onTrigger(renameTrigger)).with(1),
				change(b, addTrigger(fission.TimeTrigger)).and(2 * time.Minute), change(a, renameFunction),
			},
		},
		"while a pod loads": {
			steps:  []step{killAfterWriting(fission.Function, time.Second), change(a, setCode(good))},
			serves: "/a=a.good1 /b=b.good @daily=a.good1",
		},
		"a canary that holds goes on where the last `apply` has left it": {
			tools: onlyApply(), settings: hold, serves: "/a=a.good1 /b=b.good @daily=a.good1",
			steps: []step{
				change(a, setCode(good)).and(50 * time.Second),
				do(func(w *world) { runs = []string{w.whatServes()}; w.sleep(30 * time.Second); w.deploy() }).and(30 * time.Second),
				do(func(w *world) { runs = append(runs, w.whatServes()) }),
			},
			then: func(t *testing.T, _ *world) {
				assert.Equal(t, []string{"/a=a.good+a.good1 /b=b.good @daily=a.good", "/a=a.good1 /b=b.good @daily=a.good1"}, runs)
			},
		},
	})
}

func TestRoutes(t *testing.T) {
	addRoute := change(a, addTrigger(fission.HTTPTrigger)).and(settled)
	slowBuilds := func(s *setting) { s.longestBuild = 4 * time.Minute }
	playRows(t, map[string]row{
		"a canary's commit also removes a route": {
			settings: inSteps, serves: "/b=b.good /t1=a.good2 @daily=a.good2",
			steps: []step{addRoute, change(a, setCode(good)), change(a, onTrigger(dropTrigger))},
		},
		"a trigger moves": {
			steps: []step{change(a, onTrigger(moveTrigger)), change(b, setCode(good))}, serves: "/a=b.good1 /b=b.good1 @daily=a.good",
		},
		"a trigger moves to code that does not load": {
			steps: []step{change(a, onTrigger(moveTrigger)), change(b, setCode(unloadable))}, serves: untouched,
		},
		"a trigger moves to code that is turned back": {
			steps: []step{change(a, onTrigger(moveTrigger)), change(b, setCode(failing))}, serves: untouched,
		},
		"a schedule moves to code that is turned back": {
			steps: []step{change(a, onTrigger(moveTrigger)).with(1), change(b, setCode(failing))}, serves: untouched,
		},
		"two functions swap paths": {
			steps:  []step{change(a, onTrigger(swapPaths)), change(a, setCode(good)), change(b, setCode(good))},
			serves: "/a=b.good2 /b=a.good1 @daily=a.good1",
		},
		"they swap paths, and one does not load": {
			steps:  []step{change(a, onTrigger(swapPaths)), change(b, setCode(unloadable))},
			serves: "/a=a.good /b=a.good @daily=a.good",
		},
		"a new function takes over a path, and does not load": {
			steps: []step{change(b, renameFunction).with(1), change(b, setCode(unloadable))}, serves: untouched,
		},
		"a function is renamed, and its build takes minutes": {
			adjust: slowBuilds, steps: []step{change(a, renameFunction).with(1)}, serves: "/a=f1.good /b=b.good @daily=f1.good",
		},
		"a trigger is renamed, and the router refuses its new path": {
			steps:  []step{change(a, onTrigger(renameTrigger)), change(a, onTrigger(takeForeignPath)), change(a, setCode(good))},
			serves: untouched, then: hasFailed("a", "the router refuses it"),
		},
		"the router refuses a setting of a trigger whose path stays": {
			steps: []step{do(func(w *world) { w.disturb() }), change(a, setCode(good)), change(a, func(_ *world, f, _ *function, _ int) string {
				f.hasInvalidCORS = true
				return "its routes get an invalid corsConfig"
			})},
			serves: untouched, then: hasFailed("a", "InvalidCorsConfig"),
		},
		"a function is renamed and does not load, and another has the same schedule": {
			adjust: shareASchedule, serves: "/a=a.good /b=b.good @also-daily=b.good @daily=a.good",
			steps: []step{change(a, renameFunction).with(1), change(a, setCode(unloadable))},
		},
		"a schedule moves to code that has the same, and does not load": {
			adjust: shareASchedule, serves: "/a=a.good /b=b.good @also-daily=b.good @daily=a.good",
			steps: []step{change(a, onTrigger(moveTrigger)).with(1), change(b, setCode(unloadable))},
		},
		"a schedule that another function has too is dropped": {
			adjust: shareASchedule, serves: "/a=a.good /b=b.good @also-daily=b.good",
			steps: []step{change(a, onTrigger(dropTrigger)).with(1)},
		},
		"a function is renamed during a trial, just when its stable Function is gone": {
			tools: onlyController(), settings: `{"minRequests": 10000}`, serves: "/a=a.good /b=f2.good1 @daily=a.good",
			steps: []step{
				change(b, setCode(good)), until("/b=b.good1"), do(func(w *world) {
					w.unpullableUntil["b"] = time.Now().Add(time.Minute)
					w.disturb()
					w.remove(nil, idOf(fission.Function, w.rolloutOf("b").Status.Stable))
				}),
				change(b, renameFunction),
			},
		},
		"a renamed function's schedule does not run twice": {
			serves: "/a=f1.good /b=b.good @daily=f1.good", adjust: func(s *setting) { s.longestSync = time.Millisecond },
			steps: []step{change(a, renameFunction).with(1), until("@daily=f1.good").and(time.Second), do(func(w *world) {
				if strings.Contains(w.whatServes(), "@daily=a.good") {
					w.breaks("both run: %s", w.whatServes())
				}
			})},
		},
		"one method of a path moves to code that is turned back": {
			adjust: func(s *setting) { s.methods = getAndPost },
			steps:  []step{change(a, onTrigger(splitMethods)), change(b, setCode(failing))},
			serves: "/a=a.good /b=b.good @daily=a.good POST:/a=a.good POST:/b=b.good",
		},
		"one method of a path has moved when the router refuses the old trigger's new path": {
			tools: onlyApply(), adjust: func(s *setting) { s.methods = getAndPost },
			steps: []step{
				killAfterWriting(fission.HTTPTrigger, time.Minute), change(b, onTrigger(splitMethods)).and(time.Second),
				change(b, onTrigger(takeForeignPath)),
			},
			serves: "/a=a.good /b=b.good @daily=a.good POST:/a=a.good POST:/b=a.good",
			then:   hasFailed("b", "the router refuses it"),
		},
		"a function is renamed again, before the cache has its new trigger": {
			tools: onlyController(), serves: "/a=a.good /b=f3.good @daily=a.good",
			steps: []step{
				stopCacheOf(fission.HTTPTrigger, time.Minute), change(b, renameFunction).with(1).and(10 * time.Second),
				change(b, renameFunction),
			},
		},
		"a release that drops a schedule is turned back": {
			steps: []step{change(a, onTrigger(dropTrigger)).with(1), change(a, setCode(failing))}, serves: untouched,
		},
		"a release that changes a path, and adds another, is turned back": {
			steps:  []step{change(a, onTrigger(changeAddress)), change(a, addTrigger(fission.HTTPTrigger)), change(a, setCode(failing))},
			serves: untouched,
		},
		"the server refuses a rollout's second trigger": {
			tools: onlyController(), serves: "/a=a.good1 /b=b.good @daily=a.good1",
			steps: []step{
				do(func(w *world) { w.refusals[fission.TimeTrigger] = refusal{until: time.Now().Add(50 * time.Second)} }),
				change(a, setCode(good)).and(30 * time.Second),
				do(func(w *world) {
					if status := w.statusOfA(); w.whatServes() != untouched || status.Failure.Reason != api.ReasonRefused {
						w.breaks("not all have gone back: %s, and it says %s", w.whatServes(), status.Message)
					}
				}),
			},
		},
	})
}

func TestDriftAndRestores(t *testing.T) {
	fail := change(a, setCode(failing)).and(settled)
	rows := map[string]row{
		"`apply` waits for a repair that has failed before, though the release has failed too": {
			tools: onlyApply(), serves: untouched, then: hasFailed("a", "was turned back"),
			steps: []step{
				change(a, setCode(failing)).and(settled), happen(deleteServing(fission.Function)),
				happen(breakRegistry).with(3), do((*world).deploy).and(settled),
			},
		},
		"`apply` waits for a stable name that has failed before, though the release has failed too": {
			tools: onlyApply(), adjust: func(s *setting) { s.isStable = true }, serves: "/a=a.good1 /b=b.good @daily=a.good1",
			steps: []step{
				change(a, setCode(good)), until("/a=a.good1"), happen(breakRegistry).with(3).and(3 * settled),
				change(a, setCode(failing)).and(settled), do(func(w *world) {
					if live := w.live.get(idOf(fission.HTTPTrigger, "a")); !slices.Contains(live.Targets(), idOf(fission.Function, "a")) {
						w.breaks("the route is left at %v", live.Targets())
					}
				}),
			},
		},
		"a backup's route comes after its schedule, and the next release takes it for another path": {
			tools: onlyController(), serves: untouched, then: hasFailed("a", ""),
			steps: []step{
				restoreLast(fission.Function, fission.Rollout, fission.TimeTrigger, fission.HTTPTrigger,
					fission.ConfigMap, fission.Secret),
				change(a, setCode(failing)), change(a, onTrigger(takeForeignPath)),
			},
		},
		"a backup's triggers name a Function that is made anew, and bad code comes before that is checked": {
			tools: onlyController(), adjust: inAGroup, serves: "/a=a.good /b=b.good1 @daily=a.good",
			then: hasFailed("b", "was turned back"),
			steps: []step{
				change(b, setCode(good)).and(settled),
				restoreLast(fission.Rollout, fission.Package, fission.Function, fission.ConfigMap, fission.Secret,
					fission.TimeTrigger, fission.HTTPTrigger),
				change(b, setCode(failing)),
			},
		},
		"an Environment copy is edited while it is Ready": {steps: []step{happen(editServing(fission.Environment))}, serves: untouched},
		"a Package is missing for a moment during the check": {
			serves: "/a=a.good1 /b=b.good @daily=a.good1",
			steps: []step{change(a, setCode(good)), do(func(w *world) {
				for len(w.live[fission.Function]) < 3 {
					w.sleep(time.Millisecond)
				}
			}), happen(blinkPackage)},
		},
	}
	// A renamed function has no stable release, though its routes have users.
	for mishap, loseRollout := range map[string]step{
		"restored after its ledger": restoreLast(fission.Rollout), "replaced": happen(replaceRollout),
	} {
		rows["a renamed function was turned back, and its rollout is "+mishap] = row{
			tools: onlyController(), serves: untouched, then: hasFailed("f1", "was turned back"),
			steps: []step{change(a, renameFunction).with(1), fail, loseRollout},
		}
	}
	for _, kind := range []fission.Kind{fission.HTTPTrigger, fission.Function, fission.Environment} {
		for verb, drift := range map[string]edit{"deleted": deleteServing(kind), "edited": editServing(kind)} {
			rows[fmt.Sprintf("while it has failed, its %s is %s", kind, verb)] = row{
				steps: []step{fail, happen(drift)}, serves: untouched, then: func(t *testing.T, w *world) {
					hasFailed("a", "was turned back")(t, w)
					assert.Empty(t, w.lackOf(w.commits[0], w.commits[0].functions[a], nil))
				},
			}
		}
	}
	for order := range time.Duration(5) { // the time decides the order
		rows[fmt.Sprint("a backup has a function that is as wanted, in a group that has failed, ", order)] = row{
			adjust: inAGroup, tools: onlyController(), serves: untouched,
			steps: []step{change(b, setCode(failing)).and(settled + order), happen(restore)},
			then:  func(t *testing.T, w *world) { assert.Equal(t, api.Ready, w.statusOfA().Phase, w.report()) },
		}
		rows[fmt.Sprint("a backup has a removed function whose route waits for its next owner, ", order)] = row{
			tools: onlyController(), serves: "/a=a.good /b=f1.good4 @daily=a.good",
			steps: []step{
				change(b, renameFunction).with(1), change(b, setCode(unloadable)).and(settled + order), happen(restore),
				change(b, setCode(good)),
			},
		}
		for _, bad := range []code{failing, unloadable} {
			rows[fmt.Sprintf("a backup of a canary is restored before %s code, %d", bad, order)] = row{
				steps: []step{change(a, promote(good)).and(settled + order), happen(restore), change(a, setCode(bad))}, serves: untouched,
			}
			rows[fmt.Sprintf("a backup of %s code is restored, %d", bad, order)] = row{
				steps: []step{change(a, setCode(bad)).and(settled + order), happen(restore)}, serves: untouched,
				then: func(t *testing.T, w *world) {
					assert.True(t, w.hasFailed("a"))
					assert.Len(t, w.names(fission.Package), 3)
				},
			}
		}
	}
	playRows(t, rows)
}

func TestGroups(t *testing.T) {
	both := []step{change(a, setCode(good)), change(b, setCode(good))}
	const moved = "/a=a.good1 /b=b.good2 @daily=a.good1"
	delayRound := lay(trap{mishap: paused, kind: fission.ConfigMap, isForRound: true, lasts: time.Minute})
	playRows(t, map[string]row{
		"a third commit does not load, after the second has moved": {
			adjust: inAGroup, steps: append(both[:2:2], until(moved), change(a, setCode(unloadable))), serves: moved,
		},
		"the same, in a canary": {
			adjust: inAGroup, settings: `{"canary": {"steps": [50]}}`, tools: onlyController(), serves: untouched,
			steps: append(both[:2:2], until("/b=b.good+b.good2"), change(a, setCode(unloadable))),
		},
		"one member is turned back, and alone tried again": {
			adjust: inAGroup, serves: untouched, then: hasFailed("b", "it is in the group shop with a"),
			steps: []step{change(a, setCode(failing)), change(b, setCode(good)).and(settled), happen(retry), until("/b=b.good2")},
		},
		"both builds have failed, and each is tried again": {
			adjust: inAGroup, tools: onlyController(), serves: moved,
			steps: slices.Concat([]step{do(func(w *world) { w.nextBuildLogs = []string{"no index", "no index"} })}, both,
				[]step{do(func(w *world) { w.sleep(settled) }), happen(retry).and(time.Minute), {edit: retry, function: b}}),
		},
		"`apply` ends while one member's canary holds": {
			tools: onlyApply(), adjust: func(s *setting) { s.isGroup, s.requestsPerSecond = true, 0 },
			settings: `{"minRequests": 1, "canary": {"steps": [10], "onLowTraffic": "hold"}}`,
			steps: slices.Concat(both, []step{change(b, onTrigger(dropTrigger)).and(settled), do(func(w *world) {
				if w.isDeploying || w.lastExit != nil {
					w.breaks("it has not ended well: %v", w.lastExit)
				}
				w.count()
				w.requestsPerSecond = 10
			}).and(time.Minute), do((*world).deploy)}),
			serves: "/a=a.good1 @daily=a.good1",
		},
		"a revert comes when the members have passed, and the round has yet to say so": {
			adjust: inAGroup, tools: onlyController(), settings: quickly, serves: untouched,
			steps: slices.Concat([]step{delayRound}, both, []step{until(moved).and(2 * time.Second), change(a, revert)}),
		},
		"a slow write of the round does not hold up the next": {
			adjust: inAGroup, tools: onlyController(), serves: untouched,
			steps: []step{
				delayRound,
				change(a, setCode(failing)), change(b, setCode(good)), until("/b=b.good2").and(10 * time.Second),
				do(func(w *world) {
					if w.whatServes() != untouched {
						w.breaks("one has gone back alone: %s", w.whatServes())
					}
				}),
			},
		},
		"a member with no ledger and no trigger keeps its Function when another fails": {
			adjust: inAGroup, tools: onlyController(), serves: "/a=a.good @daily=a.good",
			steps: []step{
				change(b, onTrigger(dropTrigger)).and(settled), do(func(w *world) {
					w.hasLostALedger = true
					function := idOf(fission.Function, w.rolloutOf("b").Status.Stable)
					for _, id := range []fission.ID{function, ledgerOf("b"), idOf(fission.Rollout, "b")} {
						w.remove(nil, id)
					}
				}),
				change(a, setCode(unloadable)),
			},
			then: func(t *testing.T, w *world) { assert.Len(t, w.names(fission.Function), 2, w.report()) },
		},
		"the router refuses a member's new path, while the next commit waits": {
			adjust: inAGroup, tools: onlyController(), serves: untouched,
			steps: []step{change(b, onTrigger(takeForeignPath)).and(5 * time.Second), change(a, setImage)},
		},
		"one member's image pull recovers": {
			adjust: inAGroup, serves: moved,
			steps: slices.Concat([]step{happen(breakRegistry).with(4)}, both, []step{do(func(w *world) {
				if w.sleep(time.Minute); w.whatServes() != untouched {
					w.breaks("one has moved alone: %s", w.whatServes())
				}
			})}),
		},
	})
}

func TestLeftovers(t *testing.T) {
	isEmpty := func(t *testing.T, w *world) {
		assert.Empty(t, w.names(append(fission.Kinds(), fission.ConfigMap, fission.Secret)...), w.report())
	}
	next := change(a, setCode(good))
	isDrained := func(t *testing.T, w *world) { assert.Len(t, w.names(fission.Function), 2, w.report()) }
	playRows(t, map[string]row{
		"a function stops using a Secret that Git still declares": {
			tools: append(onlyController(), byKubectl), serves: "/a=a.good3 /b=b.good @daily=a.good3",
			steps: []step{change(a, leaveSecret).and(settled), next.and(settled), next.and(settled), next},
			then:  func(t *testing.T, w *world) { assert.Equal(t, []string{"a-secret"}, w.names(fission.Secret)) },
		},
		"a Flux project is deleted": {tools: []tool{byFlux}, steps: []step{next.and(settled), change(a, removeProject)}, then: isEmpty},
		"the same, and the controller restarts during the drain": {
			tools: []tool{byFlux}, then: isEmpty,
			steps: []step{killAfterWriting(fission.HTTPTrigger, time.Minute), change(a, removeProject)},
		},
		"a rollout is replaced during a drain": {
			tools: onlyController(), settings: quickly, serves: "/a=a.good1 /b=b.good @daily=a.good1", then: isDrained,
			steps: []step{next, until("/a=a.good1").and(3 * time.Second), happen(replaceRollout)},
		},
		"`delete` says if it may not write a ledger": {
			tools: onlyApply(), steps: []step{
				do(func(w *world) { w.refusals[fission.ConfigMap] = refusal{until: time.Now().Add(time.Minute)} }),
				change(a, removeProject).and(2 * time.Minute),
				do(func(w *world) {
					if w.lastExit == nil || !strings.Contains(w.lastExit.Error(), "cannot be removed") {
						w.breaks("it ends with %v", w.lastExit)
					}
					w.deploy()
				}),
			},
		},
		"a dry run names what `apply --prune` deletes, after releases that have failed": {
			tools: onlyApply(), serves: "/a=a.good5 @daily=a.good5",
			steps: []step{
				next.and(settled), next.and(settled), change(a, setCode(unloadable)).and(settled),
				change(a, setCode(failing)).and(settled), do(func(w *world) {
					setCode(good)(w, w.draft.function("a"), nil, 0)
					removeFunction(w, w.draft.function("b"), nil, 0)
					foreseen := w.deletionsOfApply(true)
					w.commits = append(w.commits, w.draft.clone())
					w.notePush()
					if deleted := w.deletionsOfApply(false); !slices.Equal(foreseen, deleted) || len(deleted) < 5 {
						w.breaks("it foresees %q, and deletes %q", foreseen, deleted)
					}
				}),
			},
		},
		"three good releases keep their Packages and Secrets": {
			tools: []tool{byFlux}, settings: quickly, serves: "/a=a.good24 /b=b.good @daily=a.good24",
			steps: slices.Repeat([]step{change(a, setSecret), next.and(time.Minute)}, 12),
			then: func(t *testing.T, w *world) {
				assert.Equal(t, []string{"a-secret19", "a-secret21", "a-secret23"}, w.names(fission.Secret))
				assert.Len(t, w.names(fission.Package), 3+1)
				assert.Equal(t, 10, strings.Count(w.ledgerText("a"), `"number"`))
			},
		},
	})
}

// deletionsOfApply runs that on the draft.
func (w *world) deletionsOfApply(isDryRun bool) (deleted []string) {
	p, rendered := w.startProcess("apply", true), w.draft.render(w.rolloutSettings)
	defer p.kill()
	err := p.run(func() error {
		return apply.Run(p.ctx, p.client, rendered, apply.Options{
			Prune: true, DryRun: isDryRun, Prober: prober{p}, Progress: func([]apply.Pending) {},
			Report: func(e kubeapi.Event) {
				if e.Action == kubeapi.Deleted {
					deleted = append(deleted, e.ID.String())
				}
			},
		})
	})
	if err != nil {
		return []string{err.Error()}
	}
	slices.Sort(deleted)
	return deleted
}

func TestApplyNamesTheRightThatItLacksBeforeItChangesAnything(t *testing.T) {
	row{tools: onlyApply(), serves: untouched, steps: []step{do(func(w *world) {
		w.unlistable = fission.ConfigMap
		setCode(good)(w, w.draft.function("a"), nil, 0)
		said := w.deletionsOfApply(false)
		if w.unlistable = ""; !strings.Contains(fmt.Sprint(said), "each function has its ledger in one") || w.writes > 0 {
			w.breaks("it writes %d times, and says %q", w.writes, said)
		}
	})}}.play(t, &installations{})
}

func TestAWriteThatIsNotFoundBacksOffAndShows(t *testing.T) {
	var status api.Status
	var attempts int
	row{
		tools: onlyController(), serves: untouched,
		steps: []step{
			do(func(w *world) {
				w.refusals[fission.HTTPTrigger] = refusal{until: time.Now().Add(3 * time.Minute), status: 404}
			}),
			happen(editServing(fission.HTTPTrigger)).and(2 * time.Minute),
			do(func(w *world) { status, attempts = w.statusOfA(), w.steps }),
		},
		then: func(t *testing.T, _ *world) {
			assert.Equal(t, api.Failed, status.Phase)
			assert.Contains(t, status.Message, `HTTPTrigger "a" not found`)
			assert.Less(t, attempts, 40, "every 50 ms would be 2,400")
		},
	}.play(t, &installations{})
}

// The step of a group's round reads every member, and control.Reconciler bounds its share of the time. All members
// have one schedule too.
func TestTheWorkForAGroupGrowsAsItsSize(t *testing.T) {
	var all installations
	reads := map[int]int{}
	for _, size := range []int{12, 48} {
		h := history{setting: setting{
			tool: byFlux, rolloutSettings: quickly, isGroup: true, methods: get, longestBuild: time.Second,
			longestSync: time.Second, longestRouterLag: time.Second,
		}}
		addJob := func(w *world, f, _ *function, _ int) string {
			said, added := addFunction(w, f, nil, 0), w.draft.function(fmt.Sprint("f", w.serial-1))
			added.triggers = []trigger{{fission.TimeTrigger, added.name, otherJob, ""}}
			return said
		}
		h.steps = append(slices.Repeat([]step{change(b, addJob)}, size-2),
			do(func(w *world) { w.sleep(settled); w.reads = 0 }), change(a, setImage))
		w := all.play(t, h, false, h.take)
		require.Empty(t, w.broken, w.report())
		require.Len(t, w.names(fission.Function), size)
		reads[size] = w.reads
	}
	assert.Less(t, reads[48], 5*reads[12])
}
