package apply

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fission-krm/fission-krm/internal/collect"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/builderstamp"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/rollout"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
	"github.com/fission-krm/fission-krm/internal/rollout/driver"
)

// leftovers tells what the project's generators have made, and no longer make.
type leftovers struct {
	*run
	// isNeeded has what the rollouts want, and what else is the project's own although no generator has made it.
	isNeeded, isAlsoOurs map[fission.ID]bool
}

func (r *run) newLeftovers() leftovers {
	l := leftovers{run: r, isNeeded: map[fission.ID]bool{}}
	for _, t := range r.tracks {
		l.isNeeded[t.ID()] = true
		for id := range rollout.Holders([]*api.FissionRollout{t.FissionRollout}) {
			l.isNeeded[id] = true
		}
		for _, name := range append(slices.Clone(t.Needed), t.Status.Serving) {
			l.isNeeded[t.Spec.Function.ID().WithName(name)] = true
		}
	}
	return l
}

func (l leftovers) has(o *kube.Object) bool {
	owner := fission.ID{Kind: fission.Rollout, Namespace: o.Namespace(), Name: api.RolloutOf(o.Object)}
	isControllers := slices.ContainsFunc(l.tracks, func(t *track) bool { return t.isFollowed && t.ID() == owner })
	isOurs := l.Owns(o.Object) || o.Generator() == "" && (l.isAlsoOurs[o.ID()] || l.isAlsoOurs[owner])
	return isOurs && l.desired[o.ID()] == nil && !l.isNeeded[o.ID()] && !isControllers && !o.IsTerminating
}

// handOverRoutes deletes each trigger that is no longer declared as soon as another is there to serve its requests.
// Until then the router refuses the new one.
func (r *run) handOverRoutes(ctx context.Context, now *driver.Snapshot) error {
	if !r.Prune {
		return nil
	}
	l := r.newLeftovers()
	old := slices.DeleteFunc(slices.Clone(now.Objects), func(o *kube.Object) bool {
		if !o.Kind().IsTrigger() || !l.has(o) {
			return true
		}
		_, hasSuccessor := rollout.SuccessorOf(o, now.Objects, r.Rollouts)
		return !hasSuccessor
	})
	return r.remove(ctx, old)
}

// prune deals with what the generators made earlier, and no longer make.
func (r *run) prune(ctx context.Context) error { return r.newLeftovers().prune(ctx) }

func (l leftovers) prune(ctx context.Context) error {
	defer l.Progress(nil)
	for deadline := time.Now().Add(l.Timeout); time.Now().Before(deadline); {
		all, err := l.read(ctx)
		if err != nil {
			return err
		}
		if !l.Prune {
			return l.keep(ctx, all)
		}
		plan := l.plan(all)
		if err := l.remove(ctx, plan.Delete); err != nil {
			return err
		}
		if l.DryRun || len(plan.Delete)+len(plan.Draining) == 0 {
			for _, event := range plan.Kept {
				l.report(event)
			}
			return l.undeclare(ctx, all)
		}
		if len(plan.Delete) == 0 {
			var pending []Pending
			for _, fn := range plan.Draining {
				pending = append(pending, Pending{fn.Name(), "Draining", "its last requests may not have ended"})
			}
			l.Progress(pending)
			if err := kube.Sleep(ctx, time.Until(plan.NextDue)); err != nil {
				return err
			}
			deadline = time.Now().Add(l.Timeout)
		}
	}
	return errors.New("the rollout is complete, but old objects keep changing while they are being pruned; run again")
}

// read returns the namespaces as they are, or in a dry run as they would be.
func (l leftovers) read(ctx context.Context) ([]*kube.Object, error) {
	now, err := l.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	configMaps, err := l.client.List(ctx, l.Namespaces, fission.ConfigMap)
	all := slices.Concat(now.Objects, configMaps)
	for _, t := range l.tracks {
		isLive := func(release api.Release) func(*kube.Object) bool {
			return rollout.NewRelease(t.FissionRollout, release).Matches
		}
		for _, release := range t.Spec.Releases() {
			for _, fn := range now.FunctionsOf(t.ID()) {
				l.isNeeded[fn.ID()] = l.isNeeded[fn.ID()] || l.DryRun && isLive(release)(fn)
			}
		}
		if l.DryRun && t.isNew {
			all = slices.DeleteFunc(all, func(o *kube.Object) bool { return rollout.Wants(t.FissionRollout, o.ID()) })
		}
	}
	return all, kube.IgnoreForbidden(err) // then we have made none
}

func (l leftovers) plan(all []*kube.Object) collect.Plan {
	recorded := collect.RecordedUse(all)
	var others []*api.FissionRollout
	for _, o := range all {
		if o.Kind() == fission.Rollout && !l.has(o) {
			other, _ := api.Decode(o.Object) // the snapshot has decoded it
			others = append(others, other)
		}
	}
	holders := rollout.Holders(others)
	return collect.Policy{
		Now: time.Now(), KeptPackages: rollout.KeptPackages,
		SkipDrain:   l.DryRun || l.Engine.SkipPods || l.Engine.SkipDrain,
		IsCandidate: l.has, Holder: func(o *kube.Object) string { return holders[o.ID()] },
		LastUse: func(fn *kube.Object) time.Time {
			return slices.MaxFunc([]time.Time{recorded(fn), l.lastRouted[fn.ID()]}, time.Time.Compare)
		},
	}.Plan(all)
}

func (r *run) remove(ctx context.Context, objects []*kube.Object) (err error) {
	if !r.DryRun {
		objects, err = collect.Execute(ctx, r.client, objects)
	}
	for _, o := range objects {
		r.report(kube.Event{ID: o.ID(), Action: kube.Deleted})
	}
	if apierrors.IsConflict(err) { // the next look sees what has changed
		return nil
	}
	return err
}

// keep reports what --prune would delete. The older releases of a function are not worth a line: the engine removes
// those when they are due.
func (l leftovers) keep(ctx context.Context, all []*kube.Object) error {
	for _, o := range all {
		owner := fission.ID{Kind: fission.Rollout, Namespace: o.Namespace(), Name: api.RolloutOf(o.Object)}
		isOlderRelease := o.Kind() == fission.Function && l.isNeeded[owner] ||
			o.IsHashed() && o.Kind() != fission.Function && !o.Kind().IsTrigger()
		if l.has(o) && !isOlderRelease {
			l.report(kube.Event{ID: o.ID(), Action: kube.Kept, Reason: "no longer declared; --prune deletes it"})
		}
	}
	return l.undeclare(ctx, all)
}

// undeclare leaves objects to gc. If another writer comes first, that is left to the next run.
func (l leftovers) undeclare(ctx context.Context, all []*kube.Object) error {
	for _, o := range all {
		if l.DryRun || !l.has(o) || o.Annotation(collect.AnnotationDeclared) == "" || o.Kind() == fission.Function {
			continue
		}
		change := kube.ChangedMetadata{
			ResourceVersion: o.ResourceVersion, Annotations: map[string]*string{collect.AnnotationDeclared: nil},
		}
		var err error
		if builderstamp.HasBuilder(o.Object) { // another project may build on it
			_, err = l.client.RestartBuilder(ctx, o, change.Annotations)
		} else {
			_, err = l.client.Merge(ctx, o.ID(), kube.Change{Metadata: change})
		}
		if err != nil && !kube.IsRace(err) {
			return err
		}
	}
	return nil
}
