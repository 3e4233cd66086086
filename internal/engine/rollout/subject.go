package rollout

import (
	"cmp"
	"slices"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/fission/route"
)

// This file tells the judge whose answers to compare. A release is held to what has had its routes before, whichever
// function that was.

// SubjectOf returns one with no old side.
func SubjectOf(function fission.ID, triggers []fission.Object, settings api.Settings) judge.Subject {
	return judge.Subject{
		Namespace: function.Namespace, New: []judge.Source{{Function: function.Name}},
		Routes: countedRoutes(triggers, func(string) bool { return true }),
		Limits: judge.LimitsOf(settings.WithDefaults()),
	}
}

// countedRoutes returns those of some triggers as the routers count them, as far as their RouteKeys match.
func countedRoutes(triggers []fission.Object, matches func(key string) bool) (routes []judge.Route) {
	for _, trigger := range triggers {
		for _, claim := range route.Claims(trigger) {
			if matches(keyOf(claim)) {
				routes = append(routes, judge.RouteOf(claim.Method(), route.Path(trigger)))
			}
		}
	}
	slices.Sort(routes)
	return slices.Compact(routes)
}

// DroppedRoutes returns those of some triggers that are not wanted, by their RouteKeys.
func DroppedRoutes(triggers []fission.Object, isWanted func(key string) bool) []judge.Route {
	kept := countedRoutes(triggers, isWanted) // the counters tell no hosts apart
	return slices.DeleteFunc(countedRoutes(triggers, func(key string) bool { return !isWanted(key) }),
		func(r judge.Route) bool { return slices.Contains(kept, r) })
}

func (d *decider) subjectOf(rev *ledger.Revision, e *ledger.Evidence) judge.Subject {
	s := SubjectOf(d.idOf(fission.Function, e.New), d.releases[rev.Number].Triggers, d.settings)
	if s.Old = e.Before; e.Weight < 100 {
		s.Canary = e.Weight
	}
	return s
}

// inheritsARoute reports whether a revision takes one from another function. A schedule is no such thing, since that
// changes hands only after the trial.
func (d *decider) inheritsARoute(rev *ledger.Revision) bool {
	inherited := rev.Inherited
	if isPending(rev) {
		inherited = d.inheritedBy(rev)
	}
	isInherited := func(key string) bool { return slices.Contains(inherited, key) }
	return len(countedRoutes(d.releases[rev.Number].Triggers, isInherited)) > 0
}

// givers returns the triggers of other functions that have one of a revision's routes.
func (d *decider) givers(rev *ledger.Revision) []*kube.Object {
	keys := routesOf(d.releases[rev.Number].Triggers)
	return slices.DeleteFunc(slices.Clone(d.Rivals), func(rival *kube.Object) bool {
		return rival.Kind() != fission.HTTPTrigger || d.ledgerOf(rival) == nil ||
			!Overlap(keys, RouteKeys(rival.Object))
	})
}

// servedBefore returns the Functions that a revision is compared with, and whether a trigger names any.
func (d *decider) servedBefore(rev *ledger.Revision) (sources []judge.Source, isRouted bool) {
	if stable := d.stable(); stable != nil {
		sources, isRouted = []judge.Source{{Function: stable.Function}}, d.hasTraffic(stable.Function)
	}
	keys, given := routesOf(d.releases[rev.Number].Triggers), map[string][]fission.Object{}
	for _, trigger := range d.givers(rev) {
		for _, id := range trigger.Targets() {
			given[id.Name], isRouted = append(given[id.Name], trigger.Object), true
		}
	}
	for name, triggers := range given {
		only := countedRoutes(triggers, func(key string) bool { return slices.Contains(keys, key) })
		sources = append(sources, judge.Source{Function: name, Only: only})
	}
	slices.SortFunc(sources, func(a, b judge.Source) int { return cmp.Compare(a.Function, b.Function) })
	return sources, isRouted
}

// usualOf returns how the old side of a subject has done, by the routers and by the ledgers.
func (d *decider) usualOf(s judge.Subject) judge.Baseline {
	since, kept := d.Now, d.ledger.Usual
	note := func(l *ledger.Ledger) {
		if stable := l.Revision(l.Stable); stable != nil && stable.MovedAt.Before(since) {
			since = stable.MovedAt
		}
	}
	note(d.ledger)
	for _, rival := range d.Rivals {
		if l := d.ledgerOf(rival); l != nil && rival.Kind() == fission.HTTPTrigger {
			note(l)
			kept = kept.Over(l.Usual.On(s.Routes))
		}
	}
	if fn := d.function(cmp.Or(d.stable(), &ledger.Revision{}).Function); fn != nil { // it may have had other triggers
		since = slices.MinFunc([]time.Time{since, fn.Created}, time.Time.Compare)
	}
	return d.Traffic.Baseline(s, since, kept)
}
