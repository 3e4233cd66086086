package simulation_test

import (
	"strings"
	"testing"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
)

func refuse(kind fission.Kind, status int, lasts time.Duration) step {
	return do(func(w *world) {
		w.mishaps++
		w.refusals[kind] = refusal{until: time.Now().Add(lasts), status: status}
	})
}

func setRate(perSecond float64) step {
	return do(func(w *world) {
		w.count()
		w.requestsPerSecond, w.hadNoClients = perSecond, true
	})
}

// servesNow holds that some routes are served so at this very moment.
func servesNow(routes string) step {
	return do(func(w *world) {
		if !strings.Contains(w.whatServes()+" ", routes+" ") {
			w.breaks("it serves %s, and not %s", w.whatServes(), routes)
		}
	})
}

func TestNothingStandsInTheWayBack(t *testing.T) {
	backToTheFirstCode := change(a, func(_ *world, f, _ *function, _ int) string {
		f.code = good
		return "a is reverted"
	})
	setKindOfEnvironment := func(kind string) step {
		return do(func(w *world) {
			w.disturb()
			w.patch(idOf(fission.Rollout, "a"), fields{"spec": fields{"environment": fields{"kind": kind}}})
		})
	}
	playRows(t, map[string]row{
		"not a webhook that is down for the next release's Function": {
			tools: onlyController(), serves: untouched,
			steps: []step{
				setRate(0.01), change(a, setCode(failing)), until("/a=a.failing1"),
				refuse(fission.Function, 500, 3*time.Minute), change(a, setMaxScale).and(8 * time.Second),
				setRate(10).and(10 * time.Second), servesNow("/a=a.good"),
			},
		},
		"not an old Function that cannot be deleted": {
			tools: onlyApply(), serves: second,
			steps: []step{
				do(func(w *world) {
					old := w.live.get(idOf(fission.HTTPTrigger, "a")).Refers(fission.Function).Name
					w.mishaps++
					w.refusals[fission.Function] = refusal{until: time.Now().Add(4 * settled), name: old}
				}),
				release(a, setCode(good)), release(a, setCode(good)), servesNow("/a=a.good2"),
				rollsBack(), servesNow("/a=a.good1"),
			},
		},
		"not one trigger that is refused": {
			tools: onlyController(), serves: untouched,
			steps: []step{
				release(a, setCode(good)), refuse(fission.TimeTrigger, 403, settled),
				happen(rollBack).and(30 * time.Second), servesNow("/a=a.good"),
			},
		},
		"not a spec that becomes invalid during a trial": {
			tools: []tool{byFlux}, serves: untouched,
			steps: []step{
				setRate(0.01), change(a, setCode(failing)), until("/a=a.failing1"), setKindOfEnvironment("Typo"),
				setRate(10).and(20 * time.Second), servesNow("/a=a.good"), setKindOfEnvironment("Environment"),
			},
		},
		"not a spec that is invalid before a rollback": {
			tools: []tool{byFlux}, serves: untouched,
			steps: []step{
				release(a, setCode(good)), setKindOfEnvironment("Typo").and(time.Second),
				do(func(w *world) {
					if failure := w.statusOfA().Failure; failure == nil || failure.Reason != api.ReasonInvalid {
						w.breaks("its failure is %v", failure)
					}
				}),
				happen(rollBack).and(20 * time.Second), servesNow("/a=a.good"), setKindOfEnvironment("Environment"),
			},
		},
		"not the pause before a revert that has failed is tried again": {
			tools: onlyController(), serves: untouched,
			steps: []step{
				release(a, setCode(good)).and(time.Hour), refuse(fission.Function, 403, 500*time.Second),
				change(a, revert).and(510 * time.Second), rollsBackTo(1).and(20 * time.Second), servesNow("/a=a.good"),
			},
		},
		"not the observation of another member of its group": {
			tools: onlyController(), adjust: inAGroup, serves: "/a=a.good /b=b.good2 @daily=a.good",
			steps: []step{
				release(a, setCode(good)), setRate(0.5).and(time.Minute), change(b, setCode(good)),
				until("/b=b.good2").and(10 * time.Second), backToTheFirstCode.and(15 * time.Second),
				servesNow("/a=a.good"),
			},
		},
		"not an approval, for code whose new route was once called off": {
			tools: onlyController(), serves: untouched,
			steps: []step{
				change(a, switchApproval), release(a, addTrigger(fission.HTTPTrigger)), rollsBack(),
				change(a, onTrigger(dropTrigger)).with(2), release(a, setCode(good)), happen(approve).and(settled),
				servesNow("/a=a.good2"), backToTheFirstCode.and(30 * time.Second), servesNow("/a=a.good"),
			},
		},
	})
}
