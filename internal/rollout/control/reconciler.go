// Package control is the controller's loop, apart from the library that runs it: what is done for one FissionRollout,
// and which changes are news to it. It reads from a cache, and writes only what the engine decides, so a rollout at
// rest costs no request.
package control

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/fission-krm/fission-krm/internal/config"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
	"github.com/fission-krm/fission-krm/internal/rollout/driver"
)

// Reconciler is safe for concurrent use, with one call of Reconcile at a time for each rollout.
type Reconciler struct {
	Engine *driver.Driver
	Cache  driver.Reader
	// Announce is told of each status that a step ends with, and whether that is another than the rollout had.
	Announce func(_ context.Context, before *api.FissionRollout, now api.Status, isNews bool)
	// Retire is told of each rollout that is gone.
	Retire func(fission.ID)

	readers  readers
	awaited  sync.Map
	removing sync.Map
}

// CRD returns the identity of the FissionRollouts' CRD.
func CRD() fission.ID { return fission.ID{Kind: fission.CRD, Name: "fissionrollouts." + config.Group} }

// Concerned returns what to reconcile after a change to an object with these driver.Keys. Call it with the object as
// it was, and as it is.
func (r *Reconciler) Concerned(o fission.Object, keys []string) []fission.ID {
	questions := []question{{ID: o.ID()}}
	for _, key := range keys {
		questions = append(questions, question{o.ID().WithName(""), key})
	}
	ids := r.readers.of(questions...)
	if o.Kind() == fission.Rollout {
		return append(ids, o.ID())
	}
	if own := api.RolloutOf(o); own != "" {
		ids = append(ids, fission.ID{Kind: fission.Rollout, Namespace: o.Namespace(), Name: own})
	}
	return ids
}

// ConcernedByPodOf is Concerned for a pod of a Function.
func (r *Reconciler) ConcernedByPodOf(function types.UID) []fission.ID {
	return r.readers.of(podsOf(function))
}

// Reconcile takes one rollout a step further. It returns when to call it again though nothing has changed, or zero.
func (r *Reconciler) Reconcile(ctx context.Context, id fission.ID) (after time.Duration, _ error) {
	r.readers.forget(id)
	cache := notingReader{r.Cache, &r.readers, id}
	if patience := r.awaitOwnWrites(ctx, cache, id); patience > 0 {
		return patience, nil
	}
	found, err := driver.Rollouts(ctx, cache, id.Namespace, id.Name)
	if err != nil {
		return 0, err
	}
	var outcome driver.Outcome
	if len(found) == 0 {
		outcome, err = r.remove(ctx, cache, id)
	} else {
		outcome, err = r.step(ctx, cache, found[0])
	}
	if len(outcome.Written)+len(outcome.Deleted) > 0 {
		r.awaited.Store(id, ownWrites{outcome.Written, outcome.Deleted, time.Now()})
	}
	if kube.IsRace(err) {
		return 50 * time.Millisecond, nil
	}
	if outcome.SweepErr != nil {
		outcome.After = min(cmp.Or(outcome.After, 30*time.Second), 30*time.Second)
	}
	return outcome.After, err
}

// ownWrites are those of a rollout's last step.
type ownWrites struct {
	written, deleted []*kube.Object
	at               time.Time
}

// awaitOwnWrites returns how much longer to wait for the cache to have them. That only saves requests: a step that
// repeats a write is refused.
func (r *Reconciler) awaitOwnWrites(ctx context.Context, cache driver.Reader, id fission.ID) time.Duration {
	const patience = 5 * time.Second
	stored, _ := r.awaited.Load(id)
	own, _ := stored.(ownWrites)
	isBehind := false
	for _, o := range own.written {
		cached, _ := cache.Get(ctx, o.ID()) // the step reports an error
		isBehind = isBehind || cached == nil || isOlder(cached, o)
	}
	for _, o := range own.deleted {
		cached, _ := cache.Get(ctx, o.ID())
		isBehind = isBehind || cached != nil && !cached.IsTerminating && cached.UID == o.UID
	}
	if left := patience - time.Since(own.at); isBehind && left > 0 {
		return left
	}
	r.awaited.Delete(id)
	return 0
}

func isOlder(a, b *kube.Object) bool {
	order, _ := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion) // else they count as equal
	return order < 0
}

func (r *Reconciler) step(ctx context.Context, cache driver.Reader, wanted *api.FissionRollout) (driver.Outcome, error) {
	r.removing.Delete(wanted.ID())
	outcome, err := r.Engine.Step(ctx, cache, wanted)
	if err != nil {
		return outcome, err
	}
	before, _ := json.Marshal(wanted.Status)
	status, err := json.Marshal(outcome.Status)
	isNews := !bytes.Equal(before, status)
	if isNews && err == nil {
		var written *kube.Object
		if written, err = r.Engine.Client.ReplaceStatus(ctx, wanted.ID(), wanted.UID, status); err == nil {
			outcome.Written = append(outcome.Written, written)
		}
	}
	if err == nil {
		r.Announce(ctx, wanted, outcome.Status, isNews)
	}
	return outcome, err
}

func (r *Reconciler) remove(ctx context.Context, cache driver.Reader, id fission.ID) (outcome driver.Outcome, _ error) {
	r.Retire(id)
	isOrphaned, err := r.isOrphaned(ctx, cache, id)
	if err != nil || !isOrphaned {
		r.removing.Delete(id)
		r.Engine.Forget(id)
		return outcome, err
	}
	r.removing.Store(id, true)
	outcome, err = r.Engine.Remove(ctx, cache, id)
	if outcome.IsRemoved {
		r.removing.Delete(id)
	}
	return outcome, err
}

func (r *Reconciler) isOrphaned(ctx context.Context, cache driver.Reader, id fission.ID) (bool, error) {
	_, isRemoving := r.removing.Load(id)
	isMarked := false
	for _, kind := range append(fission.TriggerKinds(), fission.Function) {
		own, err := cache.Find(ctx, driver.Query{Kind: kind, Namespace: id.Namespace, Key: id.Name})
		if err != nil {
			return false, err
		}
		for _, o := range own {
			isOurs := o.Annotation(api.AnnotationController) == r.Engine.Controller
			if !isOurs && kind.IsTrigger() {
				return false, nil
			}
			isMarked = isMarked || isOurs
		}
	}
	if !isMarked && !isRemoving {
		return false, nil
	}
	// Not from the cache, and in this order: deleting a CRD marks it first, and then deletes its objects.
	if _, err := r.Engine.Client.Get(ctx, id); !apierrors.IsNotFound(err) {
		return false, err
	}
	crd, err := r.Engine.Client.Get(ctx, CRD())
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && !crd.IsTerminating && string(crd.UID) == r.Engine.Controller, err
}
