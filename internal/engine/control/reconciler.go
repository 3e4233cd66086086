// Package control is the controller's loop, apart from the library that runs it: what is done for one FissionRollout,
// and which changes are news to it. It reads from a cache, and writes only what the engine decides, so a rollout at
// rest costs no request.
package control

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/driver"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// Reconciler is safe for concurrent use, with one call of Reconcile at a time for each rollout.
type Reconciler struct {
	Engine *driver.Driver
	Cache  driver.Reader
	// Announce is told of each status that a step ends with, and whether that is another than the rollout had.
	Announce func(_ context.Context, before *api.FissionRollout, now api.Status, isNews bool)
	// Retire is told of each rollout that is gone.
	Retire func(fission.ID)

	readers driver.Readers
	// steps has the lastStep of each rollout that is under way.
	steps sync.Map
	// statusVersions has each rollout's versions before and after our last write of its status, which is no news.
	statusVersions sync.Map
}

// CRD returns the identity of the FissionRollouts' CRD.
func CRD() fission.ID {
	return fission.ID{Kind: fission.CRD, Name: "fissionrollouts." + fission.OurGroup}
}

// Version is an object as the cache has had it.
type Version struct {
	ResourceVersion string
	// Keys are its driver.Keys.
	Keys []string
}

// Concerned returns what to reconcile after a change to an object. One that does not exist has the zero Version.
func (r *Reconciler) Concerned(id fission.ID, before, after Version) []fission.ID {
	if own, _ := r.statusVersions.Load(id); own == [2]string{before.ResourceVersion, after.ResourceVersion} {
		return nil
	}
	keys := slices.Concat(before.Keys, after.Keys)
	ids := r.readers.Of(id, keys)
	// What the object itself stands for may not have had a step yet.
	if owner, isLedger := ledger.RolloutOf(id); isLedger {
		return append(append(ids, owner), driver.RoundsOf(id.Namespace, keys)...)
	}
	if id.Kind == fission.Rollout || ledger.IsRound(id) {
		return append(ids, id)
	}
	return ids
}

// ConcernedByPodOf is Concerned for a pod of a Function.
func (r *Reconciler) ConcernedByPodOf(function types.UID) []fission.ID {
	return r.readers.OfPods(function)
}

// Reconcile takes a rollout or a group's round one step further. It returns when to call it again though nothing has
// changed, or zero. That holds after an error too, which is only worth a line in the log.
func (r *Reconciler) Reconcile(ctx context.Context, id fission.ID) (after time.Duration, _ error) {
	cache := r.readers.Reading(r.Cache, id)
	last, _ := r.steps.LoadAndDelete(id)
	step, _ := last.(lastStep)
	if patience := max(step.awaitWrites(ctx, cache), time.Until(step.notBefore)); patience > 0 {
		r.steps.Store(id, step)
		return patience, nil
	}
	start := time.Now()
	outcome, err := r.dispatch(ctx, cache, id, &step)
	if ledger.IsRound(id) { // it reads every member, and each one's change wakes it, so it may take a fifth of the time
		const longestPause = 5 * time.Second // a step may be slow only because the API server is
		step.notBefore = time.Now().Add(min(4*time.Since(start), longestPause))
	}
	step.written, step.deleted, step.at = writesOf(outcome.Written), writesOf(outcome.Deleted), time.Now()
	if !outcome.IsLively {
		step.rollout = nil
	}
	if err != nil {
		outcome.After = cmp.Or(outcome.After, 5*time.Second)
	}
	if outcome.After > 0 || len(outcome.Written)+len(outcome.Probes) > 0 ||
		step.notBefore.Sub(step.at) > time.Millisecond {
		r.steps.Store(id, step)
	}
	if driver.IsTransient(err) {
		err = nil
	}
	return outcome.After, cmp.Or(err, outcome.SweepErr)
}

func (r *Reconciler) dispatch(
	ctx context.Context, cache driver.Reader, id fission.ID, last *lastStep,
) (outcome driver.Outcome, _ error) {
	if ledger.IsRound(id) {
		return r.Engine.StepRound(ctx, cache, id)
	}
	live, err := cache.Get(ctx, id)
	if err != nil {
		return outcome, err
	}
	if live == nil {
		return r.remove(ctx, cache, id)
	}
	if last.rollout == nil || isOlder(last.rollout.ResourceVersion, live.ResourceVersion) {
		if last.rollout, err = api.Decode(live.Object); err != nil {
			return outcome, err
		}
	}
	return r.step(ctx, cache, last)
}

// lastStep is that of a rollout which is under way. It only saves work.
type lastStep struct {
	rollout          *api.FissionRollout
	written, deleted []write
	at, notBefore    time.Time
}

// write is as much of an object as tells whether the cache has it.
type write struct {
	id              fission.ID
	uid             types.UID
	resourceVersion string
}

func writesOf(objects []*kube.Object) (writes []write) {
	for _, o := range objects {
		if o.UID != "" { // which a Secret lacks, and no cache has those
			writes = append(writes, write{o.ID(), o.UID, o.ResourceVersion})
		}
	}
	return writes
}

// awaitWrites returns how much longer to wait for the cache to have them. A step that came sooner would be refused.
func (s lastStep) awaitWrites(ctx context.Context, cache driver.Reader) time.Duration {
	const patience = 5 * time.Second
	isBehind := false
	for _, o := range s.written {
		cached, _ := cache.Get(ctx, o.id) // the step reports an error
		isBehind = isBehind || cached == nil || isOlder(cached.ResourceVersion, o.resourceVersion)
	}
	for _, o := range s.deleted {
		cached, _ := cache.Get(ctx, o.id)
		isBehind = isBehind || cached != nil && !cached.IsTerminating && cached.UID == o.uid
	}
	if !isBehind {
		return 0
	}
	return patience - time.Since(s.at)
}

func isOlder(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return order < 0 || err != nil && a != b
}

func (r *Reconciler) step(ctx context.Context, cache driver.Reader, last *lastStep) (driver.Outcome, error) {
	wanted := last.rollout
	outcome, err := r.Engine.Step(ctx, cache, wanted)
	if err != nil {
		return outcome, err
	}
	if i := slices.IndexFunc(outcome.Written, func(o *kube.Object) bool { return o.ID() == wanted.ID() }); i >= 0 {
		if wanted, err = api.Decode(outcome.Written[i].Object); err != nil { // it has been marked
			return outcome, err
		}
	}
	before, _ := json.Marshal(wanted.Status) // both hold only numbers, times and text
	status, _ := json.Marshal(outcome.Status)
	isNews := !bytes.Equal(before, status)
	if isNews {
		// The version makes sure that the status is about the spec that is there, and that no later one is lost.
		next := *wanted
		if next.ResourceVersion, err = r.Engine.Client.ReplaceStatus(ctx, wanted.ID(), wanted.ResourceVersion,
			status); err != nil {
			return outcome, err
		}
		next.Status, last.rollout = outcome.Status, &next
		r.statusVersions.Store(wanted.ID(), [2]string{wanted.ResourceVersion, next.ResourceVersion})
	}
	r.Announce(ctx, wanted, outcome.Status, isNews)
	return outcome, nil
}

// remove takes away the objects of a rollout that was deleted on purpose. With no finalizer, deleting one never waits.
func (r *Reconciler) remove(ctx context.Context, cache driver.Reader, id fission.ID) (outcome driver.Outcome, _ error) {
	r.Retire(id)
	r.statusVersions.Delete(id)
	stored, err := cache.Get(ctx, ledger.IDOf(id))
	isOrphaned := false
	if stored != nil {
		isOrphaned, outcome.After = r.isOursToRemove(stored)
	}
	if isOrphaned {
		isOrphaned, err = r.isDeleted(ctx, id)
	}
	if err != nil || !isOrphaned {
		r.Engine.Forget(id)
		return outcome, err
	}
	return r.Engine.Remove(ctx, cache, id, false)
}

// isOursToRemove is false of `apply`'s ledger, and of one whose rollout has gone with its CRD. One from a backup may
// yet get its rollout back, unless its removal had begun. That goes on once all that it names may have been restored.
func (r *Reconciler) isOursToRemove(stored *kube.Object) (_ bool, askAgainAfter time.Duration) {
	l, _ := ledger.DataOf(stored.Object).Ledger() // one that cannot be read says nothing
	switch {
	case l == nil, l.Owner.IsApply():
		return false, 0
	case l.Owner.UID == "", l.Owner.UID == stored.UID:
		return l.Owner.Controller == r.Engine.Controller, 0
	case l.RemovedAt.IsZero():
		return false, 0
	}
	left := max(0, time.Until(stored.Created.Add(rollout.RestorePatience)))
	return left == 0, left
}

// isDeleted is true of a rollout that is gone while its CRD is there.
func (r *Reconciler) isDeleted(ctx context.Context, id fission.ID) (bool, error) {
	// Not from the cache, and in this order: deleting a CRD marks it first, and then deletes its objects.
	if version, err := r.Engine.Client.Version(ctx, id); version != "" || err != nil {
		return false, err
	}
	crd, err := r.Engine.Client.Get(ctx, CRD())
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && !crd.IsTerminating && string(crd.UID) == r.Engine.Controller, err
}
