package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/checks"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// CheckMode says whether Apply checks new Functions before it moves traffic to them.
type CheckMode int

// The modes.
const (
	// CheckIfPossible warns, and goes on without, if the rights or the network do not allow it.
	CheckIfPossible CheckMode = iota
	CheckRequired
	CheckSkipped
)

// prepareCheck finds out, before anything is changed, whether the check can run.
func (r *rollout) prepareCheck(ctx context.Context) (err error) {
	isWaived := r.CheckMode == CheckSkipped || r.CheckMode == CheckIfPossible && r.SkipPods
	if isWaived || r.DryRun || len(r.ofKind(fission.Function)) == 0 {
		return nil
	}
	r.checker, err = r.newChecker(ctx, CheckOptions{Router: r.Router, Timeout: r.Timeout, Report: r.report},
		r.namespaces())
	if err == nil {
		return nil
	}
	if r.checker = nil; r.CheckMode == CheckRequired {
		return fmt.Errorf("the config asks for a check, and %w; or pass --no-check", err)
	}
	r.warnf("new code is not checked, as %v; --no-check silences this", err)
	return nil
}

func isHashedFunction(it *item) bool { return it.Kind() == fission.Function && it.IsHashed() }

// A Function is applied before the check if it gets no traffic until a trigger moves, and otherwise after it.
func isEarlyFunction(it *item) bool { return isHashedFunction(it) && !it.reloadsInPlace }
func isLateFunction(it *item) bool  { return it.Kind() == fission.Function && !isEarlyFunction(it) }

// markReloads finds the hashed Functions that serve, and will load something else under the same name.
// That happens when kustomize renames a ConfigMap or a Secret, and `rollout.check` is not set.
func (r *rollout) markReloads() {
	for _, l := range r.initial {
		if it := r.desired[l.id()]; it != nil && isHashedFunction(it) && r.initiallyUsed[l.id()] {
			it.reloadsInPlace = whatLoads(l.Object) != whatLoads(it.Object)
		}
	}
}

// checkFunctions checks the new hashed Functions, and twins of those that are about to change in place.
func (r *rollout) checkFunctions(ctx context.Context) error {
	if r.checker == nil {
		return nil
	}
	var objects []fission.Object
	isLate := map[fission.Object]bool{}
	for _, it := range r.items {
		isLate[it.Object] = isLateFunction(it)
		// A Deployment has its own rolling update, so it gets no twin unless the config asks.
		rollsByItself := isLateFunction(it) && it.Executor() != fission.Poolmgr
		if !rollsByItself || r.CheckMode == CheckRequired || it.Annotation(checks.AnnotationCheck) != "" {
			objects = append(objects, it.Object)
		}
	}
	err := r.checker.checkProject(ctx, objects, func(fn fission.Object) bool { return isLate[fn] })
	if err == nil || ctx.Err() != nil {
		return err
	}
	return errors.Join(err, errors.New("no trigger was changed; correct the function, and run again"), r.takeBack(ctx))
}

// takeBack removes the Functions and Environment copies that were made for a release which has failed.
func (r *rollout) takeBack(ctx context.Context) error {
	all, err := r.read(ctx, r.namespaces(), fission.Kinds()...)
	if err != nil {
		return err
	}
	made, triggered := map[fission.ID]*live{}, map[fission.ID]bool{}
	for _, it := range r.items {
		for _, id := range targets(it.Object) {
			triggered[id] = triggered[id] || it.Kind().IsTrigger()
		}
	}
	for _, l := range all {
		it := r.desired[l.id()]
		// One that a killed run has left is wanted by a trigger, and has never loaded.
		isNew := it != nil && (it.before == nil ||
			l.Kind() == fission.Function && triggered[l.id()] && !l.hasLoaded() && l.hasConditions())
		if isNew && (isHashedFunction(it) || it.IsEnvironmentCopy()) {
			made[l.id()] = l
		}
	}
	rescueReferenced(slices.DeleteFunc(all, func(l *live) bool {
		return l.isTerminating() || checks.IsTemporary(l.Object)
	}), made)
	removed := inDeletionOrder(made)
	for _, l := range removed {
		if err := r.delete(ctx, fission.APIVersion, l.id(), &metav1.Preconditions{UID: &l.uid}); err != nil {
			return err
		}
		r.report(Event{ID: l.id(), Action: Deleted, Reason: "its release has failed"})
	}
	return r.removePodsOf(ctx, removed)
}

// removePodsOf also removes the other stale pods in the project's namespaces.
func (r *rollout) removePodsOf(ctx context.Context, functions []*live) (err error) {
	for _, namespace := range r.namespaces() {
		if !r.DryRun {
			err = errors.Join(err, r.removeStalePods(ctx, namespace, r.installations, functions))
		}
	}
	return err
}

// drain waits for as long as a request to any of the Functions may take.
func (r *rollout) drain(ctx context.Context, functions []*live) error {
	var longest time.Duration
	var ids []fission.ID
	for _, fn := range functions {
		longest, ids = max(longest, checks.DrainTime(fn.Object)), append(ids, fn.id())
	}
	r.waiting(fmt.Sprintf("requests to end (%s)", longest), ids)
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(longest):
		return nil
	}
}

// Warm creates those hashed poolmgr Functions of a project that the cluster lacks, and checks and warms them.
// A deployer that moves traffic to them within their idle timeout then finds them ready. Their Packages must be built.
func (c *Client) Warm(ctx context.Context, objects []fission.Object, opts CheckOptions) error {
	_, serve := fission.Split(objects)
	early, _ := fission.SplitChecked(serve)
	r := c.newRollout(ApplyOptions{
		CheckMode: CheckRequired, Router: opts.Router, Timeout: opts.Timeout, Report: opts.Report,
	})
	r.isBorrowed = true
	// Flux would freeze any other Function when it takes it over.
	isMissing := func(it *item) bool {
		return it.before == nil && (!isHashedFunction(it) || it.Executor() == fission.Poolmgr)
	}
	_, err := r.run(ctx, []step{
		{"rehearse", with(r.prepare, early)},
		{"reach the router", r.prepareCheck},
		{"apply what is missing", with(r.applyAll, isMissing)},
		{"check Functions", func(ctx context.Context) error {
			if r.checker == nil {
				return nil
			}
			return r.checker.checkProject(ctx, slices.DeleteFunc(slices.Clone(objects), func(o fission.Object) bool {
				return o.Kind() == fission.Function && (!o.IsHashed() || o.Executor() != fission.Poolmgr)
			}), func(fission.Object) bool { return false })
		}},
	})
	return err
}
