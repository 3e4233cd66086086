package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/driver"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/drift"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/fission/route"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/parallel"
)

// prepare finds every fault that can be found without changing anything.
func (r *run) prepare(ctx context.Context) error {
	for _, wanted := range r.Rollouts {
		manifest, err := wanted.Encode()
		if err != nil {
			return err
		}
		r.tracks = append(r.tracks, &track{FissionRollout: wanted})
		r.scope.Wanted = append(r.scope.Wanted, &kube.Object{Object: manifest})
	}
	var now *driver.Snapshot
	err := parallel.Limit(2, 2, func(i int) (err error) {
		if i == 0 {
			return r.prepareItems(ctx)
		}
		now, err = r.scope.Take(ctx, r.client)
		return err
	})
	if err != nil {
		return err
	}
	r.findFollowed(now)
	err = parallel.Limit(kubeapi.Parallelism, len(r.tracks), func(i int) error {
		return r.rehearseTrack(ctx, r.tracks[i], now)
	})
	err = errors.Join(err, r.checkRoutes(ctx, now), r.checkImageVolumes(ctx), r.checkPlatform(ctx, now))
	if err != nil {
		return err
	}
	if err := r.reachRouters(ctx); err != nil {
		return err
	}
	return r.readRouters(ctx, now)
}

// findFollowed leaves to the controller each function that has a FissionRollout, and the rest of its group.
func (r *run) findFollowed(now *driver.Snapshot) {
	groupOf := func(t *track) fission.ID { return t.ID().WithName(ledger.MembershipOf(t.FissionRollout).Name) }
	hasFollowed := map[fission.ID]bool{}
	for _, t := range r.tracks {
		t.isFollowed = now.Object(t.ID()) != nil
		hasFollowed[groupOf(t)] = hasFollowed[groupOf(t)] || t.isFollowed && t.Spec.Group != nil
	}
	for _, t := range r.tracks {
		t.isFollowed = t.isFollowed || hasFollowed[groupOf(t)]
	}
}

// rehearseTrack has the server try what the engine would make, and notes what that would change.
func (r *run) rehearseTrack(ctx context.Context, t *track, now *driver.Snapshot) error {
	if t.isFollowed {
		return r.rehearseRollout(ctx, t, now.Object(t.ID()))
	}
	var news []fission.Object
	if stored, err := now.Get(ctx, ledger.IDOf(t.ID())); err != nil {
		return err
	} else if stored == nil {
		news = append(news, (&ledger.Ledger{}).Data().Object(ledger.IDOf(t.ID())))
	}
	functions := now.FunctionsOf(t.ID())
	for _, wanted := range t.Spec.Releases() {
		release := rollout.NewRelease(t.FissionRollout, wanted)
		event := kubeapi.Event{ID: release.Function.ID(), Action: kubeapi.Unchanged}
		if !slices.ContainsFunc(functions, release.Matches) {
			event.Action, t.isNew, news = kubeapi.Created, true, append(news, release.Function)
		}
		if release.Copy.Node != nil && now.Object(release.Copy.ID()) == nil {
			news = append(news, release.Copy)
		}
		t.forecast = append(t.forecast, event)
	}
	for _, fn := range functions {
		if err := r.checkTakeover(t.Spec.Function, fn, !t.isNew); err != nil {
			return err
		}
	}
	for _, trigger := range t.Spec.Triggers {
		event, live := kubeapi.Event{ID: trigger.ID(), Action: kubeapi.Created}, now.Object(trigger.ID())
		if live != nil {
			isEqual := !slices.ContainsFunc(drift.Fields(trigger, live.Object), func(field string) bool {
				return !strings.HasPrefix(field, "spec.functionref")
			})
			if err := r.checkTakeover(trigger, live, isEqual && api.RolloutOf(live.Object) == t.Name); err != nil {
				return err
			}
			event.Action = kubeapi.Configured
			if isEqual && !t.isNew {
				event.Action = kubeapi.Unchanged
			}
		}
		if event.Action != kubeapi.Unchanged {
			news = append(news, trigger)
		}
		t.forecast = append(t.forecast, event)
	}
	for _, o := range news {
		_, err := r.client.Create(ctx, o, metav1.DryRunAll)
		if err != nil && !apierrors.IsAlreadyExists(err) && !r.lacksOnlyItsNamespace(o, err) {
			return err
		}
	}
	return nil
}

// checkTakeover refuses to fight over a Function or a trigger.
func (r *run) checkTakeover(wanted fission.Object, live *kube.Object, isEqual bool) error {
	isTrigger := live.Kind().IsTrigger()
	if live.IsFromGit() && !r.ForceConflicts && (isTrigger || live.Name() == wanted.Name()) {
		return fmt.Errorf("%s is applied by %s, which would undo a change; deploy through that, or take it over with "+
			"--force-conflicts", live.ID(), live.Deployer())
	}
	return r.checkOwner(wanted, live.Object, isEqual)
}

// rehearseRollout prepares the update of a FissionRollout. What its deployer has put on it stays.
func (r *run) rehearseRollout(ctx context.Context, t *track, live *kube.Object) error {
	o, err := t.Encode()
	if err != nil {
		return err
	}
	if live != nil {
		if err := r.checkOwner(o, live.Object, false); err != nil {
			return err
		}
		deployed, err := api.Decode(live.Object)
		if err != nil {
			return err
		}
		t.Spec.Retained = deployed.Spec.Retained
		if o, err = t.Encode(); err != nil {
			return err
		}
	}
	t.manifest = o
	if live == nil {
		_, err = r.client.Create(ctx, o, metav1.DryRunAll)
		t.forecast = []kubeapi.Event{{ID: t.ID(), Action: kubeapi.Created}}
		return err
	}
	event := kubeapi.Event{ID: t.ID(), Action: kubeapi.Unchanged}
	if node.Canonical(o.Spec()) != node.Canonical(live.Spec()) {
		event.Action = kubeapi.Configured
	}
	if event.Action == kubeapi.Configured && live.IsFromGit() {
		event.Reason = live.Deployer() + " will undo this, unless Git gets the same change; to go back, `fission-krm " +
			"rollback " + t.Name + "` holds"
	}
	t.forecast = []kubeapi.Event{event}
	return nil
}

// checkRoutes fails if the router serves one of the project's routes for a trigger that will stay.
func (r *run) checkRoutes(ctx context.Context, now *driver.Snapshot) error {
	isWanted := map[fission.ID]bool{}
	triggers := slices.DeleteFunc(slices.Clone(r.Objects), func(o fission.Object) bool {
		return o.Kind() != fission.HTTPTrigger
	})
	if len(triggers) == 0 {
		return nil
	}
	for _, trigger := range triggers {
		isWanted[trigger.ID()] = true
	}
	others, err := r.client.List(ctx, []string{""}, fission.HTTPTrigger)
	if apierrors.IsForbidden(err) {
		others, err = now.Objects, nil
	}
	holders := RouteHolders(slices.DeleteFunc(slices.Clone(others), func(o *kube.Object) bool {
		return isWanted[o.ID()] || rollout.IsStandIn(o.Object) && r.Owns(o.Object)
	}))
	for _, trigger := range triggers {
		err = errors.Join(err, r.checkRoutesOf(trigger, holders))
	}
	return err
}

// RouteHolders returns the triggers that the router serves, by each of their routes.
func RouteHolders(objects []*kube.Object) map[route.Claim][]*kube.Object {
	holders := map[route.Claim][]*kube.Object{}
	for _, o := range objects {
		if o.RouteVerdict().Status == metav1.ConditionTrue && !o.IsTerminating {
			for _, taken := range route.Claims(o.Object) {
				holders[taken] = append(holders[taken], o)
			}
		}
	}
	return holders
}

func (r *run) checkRoutesOf(trigger fission.Object, holders map[route.Claim][]*kube.Object) error {
	for _, wanted := range route.Claims(trigger) {
		for _, holder := range holders[wanted] {
			hasItsOwnRouter := r.installations.Router(holder.Namespace()) != r.installations.Router(trigger.Namespace())
			fix := "change the path, host or methods of one of them"
			switch {
			case hasItsOwnRouter, r.Owns(holder.Object) && r.Prune:
				continue
			case r.Owns(holder.Object):
				fix = "that one is no longer declared, so pass --prune to delete it"
			}
			return fmt.Errorf("%s: the router already serves %s for %s, and would refuse one of the two as a "+
				"conflict; %s",
				trigger.ID(), wanted, holder.ID(), fix)
		}
	}
	return nil
}

// checkImageVolumes refuses an OCI archive where its pod would get no code. Fission has the kubelet mount one from
// Kubernetes 1.33, but until 1.35 the API server drops such a volume, unless a feature gate is on.
func (r *run) checkImageVolumes(ctx context.Context) error {
	for _, pkg := range r.Plain {
		remote, _ := pkg.Remote()
		if pkg.Kind() != fission.Package || remote.Image == "" ||
			!r.installations.Serving(pkg.Namespace()).UsesImageVolumes {
			continue
		}
		drops, err := r.client.DropsImageVolumes(ctx, pkg.Namespace())
		if err != nil || !drops {
			return err
		}
		return fmt.Errorf("%s is an OCI archive, which Fission mounts as an image volume, and this cluster "+
			"drops those, so its pods would have no code; set executor.enableOCIImageVolume=false in Fission's "+
			"Helm chart, or "+
			"use another delivery", pkg)
	}
	return nil
}
