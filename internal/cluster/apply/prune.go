package apply

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/collect"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/builderstamp"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// leftovers tells what the project's generators have made, and no longer make.
type leftovers struct {
	*run
	// isNeeded has what the rollouts want, and what the engine keeps for them.
	isNeeded map[fission.ID]bool
}

func (r *run) newLeftovers() leftovers {
	l := leftovers{run: r, isNeeded: map[fission.ID]bool{}}
	for _, t := range r.tracks {
		l.isNeeded[t.ID()] = true
		for _, id := range t.Spec.Needs() {
			l.isNeeded[id] = true
		}
		for _, release := range rollout.Releases(t.FissionRollout) {
			l.isNeeded[release.Copy.ID()] = true
		}
	}
	return l
}

func (r *run) isOurs(o *kube.Object) bool {
	return r.Owns(o.Object) ||
		o.Generator() == "" && (r.isAlsoOurs[o.ID()] || r.isAlsoOurs[collect.RolloutOf(o.Object)])
}

func (l leftovers) has(o *kube.Object) bool {
	owner := collect.RolloutOf(o.Object)
	isControllers := l.isNeeded[owner] &&
		slices.ContainsFunc(l.tracks, func(t *track) bool { return t.isFollowed && t.ID() == owner })
	return l.isOurs(o) && l.desired[o.ID()] == nil && !l.isNeeded[o.ID()] && !isControllers && !o.IsTerminating
}

// prune deals with what the generators made earlier, and no longer make.
func (r *run) prune(ctx context.Context) error { return r.newLeftovers().prune(ctx) }

// prune deletes first what may refer to a function, then has the engine remove functions and old releases, and last
// deletes what those have needed.
func (l leftovers) prune(ctx context.Context) error {
	if l.Prune && !l.DryRun {
		if _, _, err := l.sweep(ctx); err != nil {
			return err
		}
		if err := errors.Join(l.runEngine(ctx, pruning), l.failures()); err != nil {
			return err
		}
	}
	all, kept, err := l.sweep(ctx)
	if err != nil {
		return err
	}
	for _, event := range kept {
		l.report(event)
	}
	return l.undeclare(ctx, all)
}

// sweep deletes what is not the engine's to. It returns what is left, and why each leftover is.
func (l leftovers) sweep(ctx context.Context) (all []*kube.Object, kept []kubeapi.Event, err error) {
	for deadline := time.Now().Add(l.Timeout); time.Now().Before(deadline); {
		if all, err = l.read(ctx); err != nil || !l.Prune {
			return all, l.undeclared(all), err
		}
		plan := l.plan(all)
		if err := l.remove(ctx, plan.Delete); err != nil || l.DryRun || len(plan.Delete) == 0 {
			return all, plan.Kept, err
		}
	}
	return nil, nil, errors.New("the rollout is complete, but old objects keep changing while they are being pruned; " +
		"run again")
}

// read returns the namespaces as they are, or in a dry run as they would be.
func (l leftovers) read(ctx context.Context) ([]*kube.Object, error) {
	now, err := l.scope.Take(ctx, l.client)
	if err != nil {
		return nil, err
	}
	configMaps, err := l.client.List(ctx, l.Namespaces, fission.ConfigMap)
	all, isMoved := slices.Concat(now.Objects, configMaps), map[fission.ID]bool{}
	for _, t := range l.tracks {
		if !l.DryRun {
			break
		}
		for _, release := range rollout.Releases(t.FissionRollout) {
			for _, fn := range now.FunctionsOf(t.ID()) {
				l.isNeeded[fn.ID()] = l.isNeeded[fn.ID()] || release.Matches(fn)
			}
		}
		for _, trigger := range t.Spec.Triggers {
			isMoved[trigger.ID()] = t.isNew
		}
	}
	all = slices.DeleteFunc(all, func(o *kube.Object) bool { return isMoved[o.ID()] })
	return all, kubeapi.IgnoreForbidden(err) // then we have made none
}

// plan leaves to the engine what a ledger answers for. A dry run says what that would delete too.
func (l leftovers) plan(all []*kube.Object) collect.Plan {
	var others []*api.FissionRollout
	for _, o := range all {
		if o.Kind() == fission.Rollout && !l.has(o) {
			if other, err := api.Decode(o.Object); err == nil {
				others = append(others, other)
			}
		}
	}
	ledgers, isInALedger, isEngines := collect.Ledgers(all), map[fission.ID]bool{}, map[fission.ID]bool{}
	if l.DryRun {
		l.foresee(ledgers)
	}
	holders := collect.Holders(ledgers, others)
	for owner, opened := range ledgers {
		for _, e := range cmp.Or(opened, &ledger.Ledger{}).Objects {
			id := e.In(owner.Namespace)
			isInALedger[id] = true
			holders[id], isEngines[id] = cmp.Or(e.Holder, holders[id]), isEngines[id] || e.IsOurs && e.Holder == ""
		}
	}
	return collect.Policy{
		Now: time.Now(), KeptPackages: ledger.KeptReleases,
		IsInALedger: isInALedger,
		Holder:      func(o *kube.Object) string { return holders[o.ID()] },
		IsCandidate: func(o *kube.Object) bool {
			hasRollout := (o.Kind() == fission.Function || o.Kind().IsTrigger()) && api.RolloutOf(o.Object) != ""
			return l.has(o) && (l.DryRun || !isEngines[o.ID()] && (!hasRollout || holders[o.ID()] != ""))
		},
	}.Plan(all)
}

// foresee makes the ledgers what they would be once the project has been deployed.
func (l leftovers) foresee(ledgers map[fission.ID]*ledger.Ledger) {
	for owner, opened := range ledgers {
		if opened != nil && l.ownsLedger(opened) && !l.isNeeded[owner] {
			opened.Stable, opened.Candidate, opened.Revisions = 0, 0, nil
		}
	}
	for _, t := range l.tracks {
		opened, wanted := ledgers[t.ID()], rollout.Releases(t.FissionRollout)
		if opened != nil && len(wanted) > 0 && !t.isFollowed {
			next := opened.Add(ledger.Good, time.Now())
			next.FunctionDigest, opened.Stable, opened.Candidate = wanted[0].FunctionDigest, next.Number, 0
		}
	}
}

func (r *run) remove(ctx context.Context, objects []*kube.Object) (err error) {
	if !r.DryRun {
		objects, err = collect.Execute(ctx, r.client, objects)
	}
	for _, o := range objects {
		r.report(kubeapi.Event{ID: o.ID(), Action: kubeapi.Deleted})
	}
	if apierrors.IsConflict(err) { // the next look sees what has changed
		return nil
	}
	return err
}

// undeclared returns what --prune would delete. The older releases of a function are not worth a line: the engine
// removes those when they are due.
func (l leftovers) undeclared(all []*kube.Object) (events []kubeapi.Event) {
	for _, o := range all {
		isOlderRelease := o.Kind() == fission.Function && l.isNeeded[collect.RolloutOf(o.Object)] ||
			o.IsHashed() && o.Kind() != fission.Function && !o.Kind().IsTrigger()
		if l.has(o) && !isOlderRelease {
			events = append(events,
				kubeapi.Event{ID: o.ID(), Action: kubeapi.Kept, Reason: "no longer declared; --prune deletes it"})
		}
	}
	return events
}

// undeclare leaves objects to gc. If another writer comes first, that is left to the next run.
func (l leftovers) undeclare(ctx context.Context, all []*kube.Object) error {
	for _, o := range all {
		if l.DryRun || !l.has(o) || o.Annotation(collect.AnnotationDeclared) == "" || o.Kind() == fission.Function {
			continue
		}
		change := kubeapi.ChangedMetadata{
			ResourceVersion: o.ResourceVersion, Annotations: map[string]*string{collect.AnnotationDeclared: nil},
		}
		var err error
		if builderstamp.HasBuilder(o.Object) { // another project may build on it
			_, err = l.client.RestartBuilder(ctx, o, change.Annotations)
		} else {
			_, err = l.client.Merge(ctx, o.ID(), kubeapi.Change{Metadata: change})
		}
		if err != nil && !kubeapi.IsRace(err) {
			return err
		}
	}
	return nil
}
