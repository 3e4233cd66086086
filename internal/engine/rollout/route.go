package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/drift"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// This file makes the triggers what the ledger says. It is the one place that points traffic at a Function: moving,
// going back and repairing are all this one step.

func (d *decider) route() {
	d.plan, d.isRouted = d.keepOnName(d.planTriggers()), true
	for _, planned := range d.plan {
		if !d.converge(planned) {
			d.isRouted = false
		}
	}
	for _, live := range d.Triggers {
		isUndone := !d.ledger.IsSettled(live.Object) && d.planned(live.ID()).Node == nil &&
			d.stableVersionOf(live.ID()).Node == nil
		if isUndone && !live.IsTerminating && (d.stable() == nil || d.stable().Function != "") {
			d.act(Action{Verb: Delete, Live: live})
			d.isRouted = false
		}
	}
	d.IsBusy = d.IsBusy || !d.isRouted
}

// planTriggers returns those of the revision on trial, or else of the stable one.
func (d *decider) planTriggers() (plan []fission.Object) {
	stable, trial := d.stable(), d.ledger.Trial()
	switch {
	case trial != nil:
		plan = d.triggersOnTrial(trial)
	case stable != nil && stable.Function != "" && !d.IsRemoved:
		for _, trigger := range d.releases[stable.Number].Triggers {
			plan = append(plan, d.pointed(trigger, stable, 100))
		}
	}
	if stable == nil || stable.Function == "" {
		return plan
	}
	release := d.releases[stable.Number]
	for _, live := range d.Triggers {
		if slices.ContainsFunc(plan, func(trigger fission.Object) bool { return trigger.ID() == live.ID() }) {
			continue
		}
		switch before := d.whatWasBefore(live, plan); {
		case before.Node != nil:
			plan = append(plan, before)
		case release.KeepsName && trial == nil && !d.IsRemoved && d.callsByName(live, release):
			// One that is no longer wanted calls whatever has the name, so it must not keep that from being changed.
			followed := declared(live.Object)
			node.Set(followed.Spec(), referenceTo(stable.Function), "functionref")
			followed.SetAnnotation(api.AnnotationRollout, d.Rollout.Name)
			plan = append(plan, followed)
		}
	}
	return plan
}

// whatWasBefore returns the stable revision's trigger that an unsettled one has replaced, or the zero Object. A renamed
// schedule has no stand-in, so there it is the one that was deleted for it, unless the plan has that schedule.
func (d *decider) whatWasBefore(live *kube.Object, plan []fission.Object) fission.Object {
	if d.ledger.IsSettled(live.Object) {
		return fission.Object{}
	}
	keys := RouteKeys(live.Object)
	if same := d.stableVersionOf(live.ID()); same.Node != nil || Overlap(keys, routesOf(plan)) {
		return same
	}
	for _, trigger := range d.releases[d.ledger.Stable].Triggers {
		if d.trigger(trigger.ID()) == nil && Overlap(keys, RouteKeys(trigger)) {
			return d.pointed(trigger, d.stable(), 100)
		}
	}
	return fission.Object{}
}

func (d *decider) callsByName(trigger *kube.Object, release Release) bool {
	return slices.ContainsFunc(trigger.Targets(), func(id fission.ID) bool {
		fn := d.function(id.Name)
		return id == release.Function.ID() || fn != nil && fn.Name() != d.stable().Function &&
			fn.Annotation(fission.AnnotationRendered) == release.Function.Name()
	}) && shareIn(trigger.Object, d.stable().Function) < 100
}

// triggersOnTrial divides the stable revision's routes during a canary, since a new one has nobody to share with.
// A pin comes with triggers that say which are divided. Fission can divide no other kind than an HTTPTrigger.
func (d *decider) triggersOnTrial(trial *ledger.Revision) (plan []fission.Object) {
	release := d.releases[trial.Number]
	isStep := trial.Weight < 100 && trial.Pin == 0
	triggers := release.Triggers
	if isStep {
		triggers = d.releases[d.ledger.Stable].Triggers
	}
	for _, trigger := range triggers {
		weight := trial.Weight
		if trial.Pin > 0 {
			weight = shareIn(trigger, release.Function.Name())
		}
		switch {
		case weight == 0, isStep && !d.isShared(trigger, trial):
			plan = append(plan, d.pointed(trigger, d.stable(), 100))
		case !d.wouldRunTwice(trigger):
			plan = append(plan, d.pointed(trigger, trial, weight))
		}
	}
	return plan
}

// isShared reports whether a revision takes up one of the stable one's routes, as it is or under another path.
func (d *decider) isShared(trigger fission.Object, rev *ledger.Revision) bool {
	keys := RouteKeys(trigger)
	return trigger.Kind() == fission.HTTPTrigger &&
		slices.ContainsFunc(d.releases[rev.Number].Triggers, func(own fission.Object) bool {
			return Overlap(keys, RouteKeys(own)) || own.ID() == trigger.ID() && !d.isClaimed(keys)
		})
}

// stableVersionOf returns a trigger as the stable revision has it, or the zero Object.
func (d *decider) stableVersionOf(id fission.ID) fission.Object {
	for _, trigger := range d.releases[d.ledger.Stable].Triggers {
		if trigger.ID() == id && d.stable().Function != "" {
			return d.pointed(trigger, d.stable(), 100)
		}
	}
	return fission.Object{}
}

func (d *decider) planned(id fission.ID) fission.Object {
	if i := slices.IndexFunc(d.plan, func(trigger fission.Object) bool { return trigger.ID() == id }); i >= 0 {
		return d.plan[i]
	}
	return fission.Object{}
}

// pointed returns a trigger that gives a revision so many of its requests, and the stable one the rest. A weight of 0
// would still get some, so weights are written only between the two ends.
func (d *decider) pointed(template fission.Object, rev *ledger.Revision, weight int) fission.Object {
	trigger := template.Clone()
	links := slices.DeleteFunc(trigger.Links(), func(link fission.Link) bool { return link.To != fission.Function })
	switch {
	case weight == 100 && len(links) == 1:
		links[0].Rename(rev.Function)
	case weight == 100:
		node.Set(trigger.Spec(), referenceTo(rev.Function), "functionref")
	default:
		weights := node.Map(node.F(d.stable().Function, node.Int(100-weight)), node.F(rev.Function, node.Int(weight)))
		node.Set(trigger.Spec(), node.Map(node.S("type", "function-weights"), node.S("name", ""),
			node.F("functionweights", weights)), "functionref")
	}
	trigger.SetAnnotation(api.AnnotationRollout, d.Rollout.Name)
	trigger.SetAnnotation(api.AnnotationRevision, rev.Signature())
	trigger.SetAnnotation(api.AnnotationSeal, d.sealsFor(rev))
	return trigger
}

func referenceTo(function string) *node.Node {
	return node.Map(node.S("type", "name"), node.S("name", function))
}

// converge makes one live trigger like the planned one, and reports whether it sends its requests so already.
func (d *decider) converge(planned fission.Object) bool {
	action := Action{Verb: Replace, Object: planned, Live: d.trigger(planned.ID()), Revision: d.revisionOf(planned)}
	live := action.Live
	differs := func(key string) bool { return live.Annotation(key) != planned.Annotation(key) }
	switch {
	case live == nil:
		action.Verb = Create
	case live.IsTerminating && live.Kind() != fission.HTTPTrigger: // it waits for its connector to go
		return false
	case api.RolloutOf(live.Object) != d.Rollout.Name && !d.mayTakeName(live):
		return !d.wantsName(live.ID()) // it has moved to another function
	case differs(api.AnnotationRollout), differs(api.AnnotationRelease), sharesIn(live.Object) != sharesIn(planned):
		if !d.keepRoutesOf(live, planned) {
			return false
		}
	case differs(api.AnnotationRevision), !hasSeals(live, planned.Annotation(api.AnnotationSeal)):
		if action.IsBookkeeping = true; !d.keepRoutesOf(live, planned) {
			return false
		}
	case d.nudge(live, planned):
		return true
	default:
		if action.Object = repairOf(live, planned); action.Object.Node == nil {
			return d.clearWayFor(live)
		}
	}
	for _, id := range planned.Targets() {
		if id.Kind == fission.Function {
			d.relyOn(id)
		}
	}
	d.write(action)
	return false
}

// write deletes a trigger whose change Fission would not follow, so that the next decision makes it anew.
func (d *decider) write(action Action) {
	if action.Verb == Replace && !d.Platform.Version.FollowsUpdatesTo(action.Object) &&
		len(drift.Fields(action.Object, action.Live.Object)) > 0 {
		action.Verb, action.Reason = Remake, "it is made anew, as this Fission would not follow a change to it"
	}
	d.act(action)
}

// trigger returns the live one of an identity, whoever has it, or nil.
func (d *decider) trigger(id fission.ID) *kube.Object {
	isIt := func(trigger *kube.Object) bool { return trigger.ID() == id }
	if own := first(d.Triggers, isIt); own != nil {
		return own
	}
	return first(d.Rivals, isIt)
}

// relyOnTriggers is for a decision that would be wrong if a trigger had been written since it was read.
func (d *decider) relyOnTriggers() {
	for _, trigger := range d.Triggers {
		d.relyOn(trigger.ID())
	}
	for _, trigger := range slices.Concat(d.plan, d.Rollout.Spec.Triggers) {
		d.relyOn(trigger.ID())
	}
	for _, e := range d.ledger.Objects {
		if e.Kind.IsTrigger() {
			d.relyOn(e.In(d.Rollout.Namespace))
		}
	}
}

func shareIn(trigger fission.Object, name string) int {
	reference := node.Get(trigger.Spec(), "functionref")
	if node.Text(reference, "type") == "function-weights" {
		return node.Number(reference, "functionweights", name)
	}
	if node.Text(reference, "name") == name && name != "" {
		return 100
	}
	return 0
}

// sharesIn spells out where a trigger sends requests, for comparing.
func sharesIn(trigger fission.Object) string {
	var shares []string
	for _, id := range trigger.Targets() {
		if id.Kind == fission.Function {
			shares = append(shares, fmt.Sprint(id.Name, "=", shareIn(trigger, id.Name)))
		}
	}
	slices.Sort(shares)
	return strings.Join(shares, ",")
}

// revisionOf returns the number of the one that a planned trigger is written for, or 0.
func (d *decider) revisionOf(planned fission.Object) int {
	return cmp.Or(d.ledger.WriterOf(planned), &ledger.Revision{}).Number
}
