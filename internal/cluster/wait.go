package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/builderstamp"
	"github.com/fission-krm/fission-krm/internal/parallel"
	"github.com/fission-krm/fission-krm/internal/text"
)

var errTimeout = errors.New("timed out")

// poll asks until done says yes or fails, ever less often.
func poll(ctx context.Context, timeout time.Duration, done func() (bool, error)) error {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	pauses := wait.Backoff{Duration: 50 * time.Millisecond, Factor: 1.5, Cap: time.Second, Steps: math.MaxInt}
	var failure error
	err := pauses.DelayFunc().Until(limited, true, true, func(context.Context) (ok bool, _ error) {
		ok, failure = done()
		return ok, failure
	})
	if err != nil && failure == nil {
		return cmp.Or(ctx.Err(), errTimeout)
	}
	return err
}

// waitFor waits until check has passed for each item. check returns what is still wrong, or fails for good.
func (r *rollout) waitFor(
	ctx context.Context, what string, items []*item, check func(*item) (state string, err error),
) error {
	if r.DryRun {
		return nil
	}
	var states []string
	err := poll(ctx, r.Timeout, func() (bool, error) {
		found := make([]string, len(items))
		err := parallel.Limit(requests, len(items), func(i int) (err error) {
			found[i], err = check(items[i])
			return err
		})
		var pending []fission.ID
		var rest []*item
		states = nil
		for i, it := range items {
			if found[i] != "" {
				pending = append(pending, it.Object.ID())
				rest = append(rest, it)
				states = append(states, fmt.Sprintf("%s (%s)", it.Object.ID(), found[i]))
			}
		}
		if items = rest; err == nil {
			r.waiting(what, pending)
		}
		return len(items) == 0, err
	})
	if errors.Is(err, errTimeout) {
		return fmt.Errorf("%w after %s, waiting for %s: %s; run again to go on, with a longer --timeout if need be",
			err, r.Timeout, what, text.List(states))
	}
	return err
}

// duringWait sorts the errors of a read. An API server may well restart during a long build.
func duringWait(it *item, err error) (state string, _ error) {
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return "", fmt.Errorf("%s: %w", it.Object.ID(), err)
	}
	return err.Error(), nil
}

func (r *rollout) waitForBuilds(ctx context.Context) error {
	if r.DryRun {
		return nil
	}
	r.builders = map[fission.ID]*builderWatch{}
	var declared []fission.ID
	for _, it := range r.items {
		if builderstamp.HasBuilder(it.Object) {
			declared, r.builders[it.Object.ID()] = append(declared, it.Object.ID()), &builderWatch{}
		} else if it.Kind() == fission.Package && r.builders[environmentOf(it.Object)] == nil {
			r.builders[environmentOf(it.Object)] = &builderWatch{}
		}
	}
	// Even with nothing to build now, since others may build on these Environments too.
	err := parallel.Limit(requests, len(declared), func(i int) error { return r.checkBuilder(ctx, declared[i]) })
	if err != nil {
		return err
	}
	return r.waitFor(ctx, "builds", r.ofKind(fission.Package), func(it *item) (string, error) {
		u, err := it.resource.Get(ctx, it.Name(), metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return "deleted by another tool, and applied again", r.send(ctx, it)
		} else if err != nil {
			return duringWait(it, err)
		}
		pkg := newLive(u)
		if pkg.hasConditions() {
			r.sawConditions.Store(true)
		}
		switch {
		case pkg.isBuilt():
			return "", nil
		case pkg.buildStatus() == "pending":
			return pkg.buildStatus(), r.checkBuilder(ctx, environmentOf(pkg.Object))
		case pkg.buildStatus() == "failed":
			return "", fmt.Errorf("%s failed to build, and no Function or trigger was changed. Fix the source, "+
				"or change `rebuild` to try again. The build log:\n%s", pkg.id(), pkg.buildLog())
		case pkg.buildStatus() == "":
			return "no status yet; is Fission's builder manager watching this namespace?", nil
		}
		return pkg.buildStatus(), nil
	})
}

// waitForPods waits for the Functions that a live trigger is about to move to, if they keep pods warm.
// It asks the triggers, and not what this run has created, so that a second run waits too.
func (r *rollout) waitForPods(ctx context.Context) error {
	var functions []*item
	for _, trigger := range r.initial {
		next := r.desired[trigger.id()]
		if r.SkipPods || !trigger.Kind().IsTrigger() || next == nil {
			continue
		}
		for _, id := range targets(next.Object) {
			fn := r.desired[id]
			if fn == nil || fn.Kind() != fission.Function || fn.Executor() == fission.Poolmgr {
				continue
			}
			if minScale, _ := fn.Scale(); minScale > 0 && !slices.Contains(targets(trigger.Object), id) &&
				!slices.Contains(functions, fn) {
				functions = append(functions, fn)
			}
		}
	}
	return r.waitFor(ctx, "pods", functions, func(fn *item) (string, error) {
		state := "Fission has made no Deployment for it"
		found := func(u *unstructured.Unstructured) error {
			available, _, _ := unstructured.NestedInt64(u.Object, "status", "availableReplicas")
			wanted, _ := fn.Scale()
			if state = fmt.Sprintf("%d of %d pods available", available, wanted); available >= int64(wanted) {
				state = ""
			}
			return nil
		}
		// Fission may be set up to run the Functions of one namespace in another.
		selector := "functionUid=" + string(fn.after.GetUID())
		err := r.list(ctx, "apps/v1", "Deployment", "", selector, found)
		if apierrors.IsForbidden(err) {
			err = r.list(ctx, "apps/v1", "Deployment", fn.Namespace(), selector, found)
		}
		if err != nil {
			return duringWait(fn, err)
		}
		return state, nil
	})
}
