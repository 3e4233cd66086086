package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fission-krm/fission-krm/internal/collect"
	"github.com/fission-krm/fission-krm/internal/deployer"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/drift"
	"github.com/fission-krm/fission-krm/internal/fission/route"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/preview"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
)

// KeptPackages is how many of a function's newest Packages stay, so that a revert builds nothing.
const KeptPackages = 3

// removalDelay is how long the triggers of a removed function stay. A deployer may prune a rollout just before it
// applies the one that has its new name.
const removalDelay = 10 * time.Second

// successorPoll is how often to look for the trigger that is to take the place of one. It is another rollout's.
const successorPoll = 2 * time.Second

// Leftovers is a rollout's part of a namespace, for the planner of deletions.
type Leftovers struct {
	State
	Decision Decision
	// RemovedAt is when the rollout was found to be gone, if it is. UnroutedAt is when it last had a trigger.
	RemovedAt, UnroutedAt time.Time
	// Temporary holds what its checks have made.
	Temporary []*kube.Object
	// Copies holds the Environments that it has made, and the one that a plain render deploys for its Function.
	Copies []*kube.Object
	// Packages holds every release of the Packages that its Functions name.
	Packages []*kube.Object
}

func (l Leftovers) isRemoved() bool { return !l.RemovedAt.IsZero() }

// Candidates returns what the rollout no longer needs. Whether anything else does is for Plan to find out.
func (l Leftovers) Candidates() (candidates []*kube.Object) {
	for _, trigger := range l.Triggers {
		isDropped := l.Decision.HasMoved && !l.KeepsTriggers && !Wants(l.Rollout, trigger.ID())
		if api.RolloutOf(trigger.Object) == l.Rollout.Name && (l.isRemoved() || isDropped) {
			candidates = append(candidates, trigger)
		}
	}
	for _, fn := range l.Functions {
		isRouted := slices.ContainsFunc(l.Triggers, func(trigger *kube.Object) bool {
			return shareIn(trigger.Object, fn.Name()) > 0 && !slices.Contains(candidates, trigger)
		})
		if !isRouted && !slices.Contains(l.Decision.Needed, fn.Name()) && l.mayRemove(fn) {
			candidates = append(candidates, fn)
		}
	}
	for _, env := range l.Copies {
		runsOnIt := func(fn *kube.Object) bool {
			return !fn.IsTerminating && fn.Refers(fission.Environment) == env.ID()
		}
		if !slices.ContainsFunc(l.Functions, runsOnIt) && !slices.Contains(Needs(l.Rollout), env.ID()) {
			candidates = append(candidates, env)
		}
	}
	if len(l.Decision.Probes) == 0 {
		candidates = append(candidates, l.Temporary...)
	}
	return slices.DeleteFunc(append(candidates, l.oldPackages()...), func(o *kube.Object) bool {
		return o.IsTerminating
	})
}

// mayRemove is true of what the engine has made. What the same generator deployed in another way goes once it has
// been replaced. Nothing else is ours.
func (l Leftovers) mayRemove(fn *kube.Object) bool {
	if fn.Annotation(api.AnnotationRollout) != "" {
		return true
	}
	owner := preview.Owner(fn.Object)
	return l.Decision.HasMoved && owner != "" && owner == preview.Owner(l.Rollout.Spec.Function)
}

// oldPackages returns them all if there are any to spare, since the planner counts off those to keep.
func (l Leftovers) oldPackages() []*kube.Object {
	needed := Needs(l.Rollout)
	unneeded := slices.DeleteFunc(slices.Clone(l.Packages), func(pkg *kube.Object) bool {
		return slices.Contains(needed, pkg.ID())
	})
	isUnusable := func(pkg *kube.Object) bool { return pkg.BuildStatus() == "failed" }
	if l.isRemoved() || len(l.Packages) > KeptPackages || slices.ContainsFunc(unneeded, isUnusable) {
		return l.Packages
	}
	return nil
}

// Plan says what to delete now. all is the whole namespace, and rollouts those that are wanted in it.
func (l Leftovers) Plan(all []*kube.Object, rollouts []*api.FissionRollout) collect.Plan {
	isCandidate := map[fission.ID]bool{}
	for _, o := range l.Candidates() {
		isCandidate[o.ID()] = true
		isCandidate[o.Refers(fission.Environment)] = isCandidate[o.Refers(fission.Environment)] ||
			o.Kind() == fission.Function
	}
	wanted := Holders(rollouts)
	var nextDue time.Time
	plan := collect.Policy{
		Now: l.Now, KeptPackages: KeptPackages, SkipDrain: l.SkipPods || l.SkipDrain, LastUse: l.lastUse,
		IsCandidate: func(o *kube.Object) bool {
			return isCandidate[o.ID()] && (o.Kind() != fission.Environment || o.IsEnvironmentCopy())
		},
		Holder: func(o *kube.Object) string {
			if !o.Kind().IsTrigger() || api.IsTemporary(o.Object) {
				return cmp.Or(wanted[o.ID()], l.reclaimed(o), l.tooNew(o))
			}
			successor, hasTakenOver := SuccessorOf(o, all, rollouts)
			due := l.RemovedAt.Add(removalDelay)
			switch {
			case successor != "":
				nextDue = l.Now.Add(successorPoll)
			case hasTakenOver:
			case l.Controller != "" && l.Now.Before(due):
				successor, nextDue = "its function may only have been renamed", due
			case o.Kind() == fission.HTTPTrigger && !l.isRemoved() && l.record().Trial != nil:
				successor = "the release that drops it may yet go back"
			}
			return cmp.Or(wanted[o.ID()], l.reclaimed(o), successor)
		},
	}.Plan(all)
	plan.NextDue = cmp.Or(nextDue, plan.NextDue)
	return plan
}

// Holders says which rollout wants each trigger, Package, Environment, Secret and ConfigMap.
func Holders(rollouts []*api.FissionRollout) map[fission.ID]string {
	holders := map[fission.ID]string{}
	for _, r := range rollouts {
		ids := Needs(r)
		for _, o := range r.Spec.Objects() {
			ids = append(ids, o.Targets()...)
		}
		for _, release := range r.Spec.Releases() {
			if release.Environment.Node != nil { // its Function runs on the engine's copy of that
				rendered := release.Function.Refers(fission.Environment)
				ids = slices.DeleteFunc(ids, func(id fission.ID) bool { return id == rendered })
			}
		}
		for _, trigger := range r.Spec.Triggers {
			ids = append(ids, trigger.ID())
		}
		for _, id := range ids {
			if id.Kind != fission.Function { // which of those it needs is up to its own decision
				holders[id] = "the function " + r.Name + " needs it"
			}
		}
	}
	return holders
}

// reclaimed protects what a deployer has applied after the engine had taken it over, as under `rollout.check: false`.
// It also protects a Package that kpt has yet to let go of, since kpt fails if that is gone by then.
func (l Leftovers) reclaimed(o *kube.Object) string {
	if o.Kind() == fission.Package && o.Annotation(deployer.KptInventory) != "" {
		return "it is in kpt's inventory"
	}
	if o.Deployer() != "" && o.Annotation(api.AnnotationRollout) != "" && l.isRemoved() {
		return o.Deployer() + " has applied it"
	}
	return ""
}

// tooNew protects a Package that a deployer has applied ahead of the rollout that names it.
func (l Leftovers) tooNew(o *kube.Object) string {
	if o.Kind() == fission.Package && !l.isRemoved() && o.BuildStatus() != "failed" && !o.IsBuilt() {
		return "it is being built"
	}
	return ""
}

// SuccessorOf looks for a trigger that another name or another function is to serve the same requests under. It
// returns a reason to keep the old one until that exists.
func SuccessorOf(old *kube.Object, all []*kube.Object, rollouts []*api.FissionRollout) (reason string, exists bool) {
	for _, r := range rollouts {
		for _, trigger := range r.Spec.Triggers {
			if !servesTheSame(old.Object, trigger) {
				continue
			}
			if !slices.ContainsFunc(all, func(o *kube.Object) bool { return o.ID() == trigger.ID() }) {
				return fmt.Sprintf("%s is to take its place", trigger.ID()), false
			}
			exists = true
		}
	}
	return "", exists
}

func servesTheSame(a, b fission.Object) bool {
	if a.Kind() != b.Kind() {
		return false
	}
	if a.Kind() == fission.HTTPTrigger {
		claims := route.Claims(b)
		return slices.ContainsFunc(route.Claims(a), func(c route.Claim) bool { return slices.Contains(claims, c) })
	}
	return differOnlyInFunction(a, b)
}

func differOnlyInFunction(a, b fission.Object) bool {
	return !slices.ContainsFunc(drift.Fields(a, b), func(field string) bool {
		return !strings.HasPrefix(field, "spec.functionref")
	})
}

// lastUse returns when a Function may last have been sent a request. It is zero for one that never was.
func (l Leftovers) lastUse(fn *kube.Object) time.Time {
	record := l.record()
	departure, hasLeft := record.Departure(fn.Name())
	hasFailed := l.Decision.Status.Phase == api.Failed && l.Rollout.Validate() == nil &&
		NewRelease(l.Rollout, l.Rollout.Spec.Release).Matches(fn)
	switch {
	case l.isRemoved():
		return l.UnroutedAt
	case slices.ContainsFunc(l.Triggers, func(trigger *kube.Object) bool {
		return shareIn(trigger.Object, fn.Name()) > 0
	}):
		return l.Now
	case hasLeft && !l.KeepsTriggers && l.UnroutedAt.After(departure.At):
		return l.UnroutedAt
	case hasLeft:
		return departure.At
	case fn.Annotation(api.AnnotationRollout) != "" && (len(l.Rollout.Spec.Triggers) > 0 || hasFailed):
		return time.Time{}
	case record.Sequence > 0:
		return record.At
	}
	last := l.UnroutedAt
	for _, other := range l.Functions { // it was replaced when the newest was made, or a moment later
		if other.Created.After(last) {
			last = other.Created
		}
	}
	return last
}
