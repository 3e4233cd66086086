package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/builderstamp"
	"github.com/fission-krm/fission-krm/internal/fission/quantity"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/parallel"
)

const (
	// annotationDeclared is on the Packages, Environments and hashed Functions that the
	// last Apply holds, and is to Collect what an inventory is under Flux. Setting it again
	// is also a write, which stops a deletion that Collect has already planned.
	annotationDeclared = "fission-krm.dev/declared"
	// requests is how many run at once.
	requests = 8
	// DefaultTimeout is how long Apply waits for builds, and again for pods.
	DefaultTimeout = 15 * time.Minute
)

// Action is what is done to an object.
type Action string

// The actions.
const (
	Created    Action = "created"
	Configured Action = "configured"
	Unchanged  Action = "unchanged"
	Deleted    Action = "deleted"
	Kept       Action = "kept"
	Checked    Action = "checked"
)

// Event is something that was done, or in a dry run would be.
type Event struct {
	ID     fission.ID
	Action Action
	// Reason says why an object is kept or deleted, or what its check could not do.
	Reason string
}

// ApplyOptions adjust Apply. The zero value is ready.
type ApplyOptions struct {
	// Prune deletes what these generators made earlier in these namespaces, and no longer make.
	Prune bool
	// DryRun has the server check every object, and changes nothing.
	DryRun bool
	// ForceConflicts takes over fields that another manager has set.
	ForceConflicts bool
	// SkipPods moves triggers without waiting for the pods of their new Functions, and prunes without
	// waiting for requests to the old ones. It also skips the check, unless that is required.
	SkipPods  bool
	CheckMode CheckMode
	// Router is for the check.
	Router Router
	// Timeout replaces DefaultTimeout.
	Timeout time.Duration
	// Report and Waiting, if set, are told of events, and of what is being waited for.
	Report  func(Event)
	Waiting func(what string, pending []fission.ID)
	// Warn, if set, is told of what may be wrong but does not stop the rollout.
	Warn func(message string)
}

// item is one object to apply.
type item struct {
	fission.Object
	stage    fission.Stage
	resource dynamic.ResourceInterface
	// before is the object in the cluster, if any, and after is what applying makes of it.
	before, after *unstructured.Unstructured
	// awaitsPrune means that an HTTPTrigger gets its route only when the present holder is pruned.
	awaitsPrune bool
	// reloadsInPlace means that a hashed Function which serves will load something else under the same name.
	reloadsInPlace bool
	// isSent means that after is no longer only a rehearsal.
	isSent bool
}

type rollout struct {
	*Client
	ApplyOptions
	items    []*item
	desired  map[fission.ID]*item
	lineages map[lineage]bool
	// handWritten holds the objects without a generator that Delete removes.
	handWritten map[fission.ID]bool
	// initial is the Fission objects in the cluster before anything was changed.
	initial       []*live
	initiallyUsed map[fission.ID]bool
	installations installations
	builders      map[fission.ID]*builderWatch
	// checker is nil if there is to be no check.
	checker *checker
	// isBorrowed means that the objects are another deployer's, and only those that are missing will be written.
	isBorrowed bool
	hasDrained bool
	// sawConditions means that Fission has written a condition on some object, as it does from 1.24.
	sawConditions  atomic.Bool
	cannotListPods bool
	// telling keeps the calls of Report and Warn apart.
	telling  sync.Mutex
	outcomes []Outcome
}

// prepare finds every fault that can be found without changing anything.
func (r *rollout) prepare(ctx context.Context, objects []fission.Object) (err error) {
	if err := refuseUnnamed(objects, "--prune"); err != nil && r.Prune {
		return err
	}
	build, serve := fission.Split(objects)
	for i, o := range slices.Concat(build, serve) {
		it := &item{Object: fission.Object{Node: node.Clone(o.Node)}, stage: fission.Serve}
		if i < len(build) {
			it.stage = fission.Build
		}
		if it.Generator() != "" && !r.isBorrowed && (it.Kind() == fission.Package || it.Kind() == fission.Environment) {
			it.SetAnnotation(annotationDeclared, "apply")
		}
		builderstamp.Update(it.Object)
		// The CRD of another project's kind may be among the objects.
		if err := r.locate(ctx, it); err != nil && (!errors.Is(err, errNotServed) || it.IsFission() ||
			!slices.ContainsFunc(objects, isCRD)) {
			return err
		}
		r.items, r.desired[it.Object.ID()] = append(r.items, it), it
	}
	if r.installations, err = r.findInstallations(ctx); err != nil {
		return err
	}
	if err := r.installations.checkWatched(r.namespaces()); err != nil {
		return err
	}
	if r.initial, err = r.read(ctx, r.namespaces(), fission.Kinds()...); err != nil {
		return err
	}
	r.initiallyUsed = inUse(r.initial)
	r.markReloads()
	r.sawConditions.Store(slices.ContainsFunc(r.initial, (*live).hasConditions))
	if err := parallel.Limit(requests, len(r.items), func(i int) error {
		return r.rehearse(ctx, r.items[i])
	}); err != nil {
		return err
	}
	return errors.Join(r.checkFrozen(), r.checkRoutes(ctx))
}

// fissionWritesConditions reports whether it is worth waiting for one.
func (r *rollout) fissionWritesConditions() bool { return r.sawConditions.Load() }

// isFissionRunning reports whether there is any sign of Fission's controllers.
func (r *rollout) isFissionRunning() bool {
	return len(r.installations) > 0 || r.fissionWritesConditions()
}

func (r *rollout) ofKind(kind fission.Kind) []*item {
	return slices.DeleteFunc(slices.Clone(r.items), func(it *item) bool { return it.Kind() != kind })
}

func isCRD(o fission.Object) bool { return o.Kind() == fission.CRD }

func (r *rollout) locate(ctx context.Context, it *item) error {
	namespace := cmp.Or(it.Namespace(), r.Namespace)
	resource, namespaced, err := r.resource(ctx, it.APIVersion(), node.Text(it.Node, "kind"), namespace)
	if it.resource = resource; namespaced {
		it.SetNamespace(namespace, nil)
	}
	return err
}

func (r *rollout) namespaces() (namespaces []string) {
	for _, it := range r.items {
		if it.IsFission() && !slices.Contains(namespaces, it.Namespace()) {
			namespaces = append(namespaces, it.Namespace())
		}
	}
	return namespaces
}

// rehearse reads an object, and has the server try the apply.
func (r *rollout) rehearse(ctx context.Context, it *item) (err error) {
	if it.resource == nil {
		return nil
	}
	if it.before, err = it.resource.Get(ctx, it.Name(), metav1.GetOptions{}); apierrors.IsNotFound(err) {
		it.before = nil
	} else if err != nil {
		return fmt.Errorf("%s: %w", it.Object.ID(), err)
	}
	if r.isBorrowed && it.before != nil {
		return nil
	}
	// Not on one that serves without it: a write that changes no spec makes poolmgr leak pods.
	if isHashedFunction(it) && it.Generator() != "" && !r.isBorrowed &&
		(it.before == nil || it.before.GetAnnotations()[annotationDeclared] != "" ||
			!r.initiallyUsed[it.Object.ID()]) {
		it.SetAnnotation(annotationDeclared, "apply")
	}
	if it.Kind() == fission.Environment || it.Kind() == fission.Function {
		inCluster := view(it.before)
		builderstamp.KeepRenewal(it.Object, inCluster)
		quantity.Respell(it.Object, inCluster)
	}
	err = r.send(ctx, it, metav1.DryRunAll)
	if apierrors.IsNotFound(err) && r.desired[fission.ID{Kind: fission.Namespace, Name: it.Namespace()}] != nil {
		return nil // its namespace is yet to be created
	}
	if err != nil {
		return err
	}
	return r.checkOwner(it)
}

// applyAll applies the items that match, a kind at a time.
func (r *rollout) applyAll(ctx context.Context, match func(*item) bool) error {
	items := slices.DeleteFunc(slices.Clone(r.items), func(it *item) bool { return !match(it) })
	for len(items) > 0 {
		n := 1
		for n < len(items) && items[n].Kind() == items[0].Kind() {
			n++
		}
		actions := make([]Action, n)
		err := parallel.Limit(requests, n, func(i int) (err error) {
			actions[i], err = r.apply(ctx, items[i])
			return err
		})
		for i, action := range actions {
			if action != "" {
				r.report(Event{ID: items[i].Object.ID(), Action: action})
			}
		}
		if err != nil {
			return err
		}
		items = items[n:]
	}
	return nil
}

// lookAgain rehearses an object anew if it has been written or deleted since the rollout last saw it.
func (r *rollout) lookAgain(ctx context.Context, it *item) error {
	if r.DryRun || it.resource == nil || it.before == nil {
		return nil
	}
	now, err := it.resource.Get(ctx, it.Name(), metav1.GetOptions{})
	if err == nil && now.GetResourceVersion() == it.before.GetResourceVersion() {
		return nil
	}
	return r.rehearse(ctx, it)
}

// confirm puts back those of the items, all applied already, that another tool has since changed or deleted.
func (r *rollout) confirm(ctx context.Context, match func(*item) bool) error {
	items := slices.DeleteFunc(slices.Clone(r.items), func(it *item) bool { return r.DryRun || !match(it) })
	err := parallel.Limit(requests, len(items), func(i int) error {
		if it := items[i]; it.isSent {
			it.before = it.after
		}
		return r.lookAgain(ctx, items[i])
	})
	items = slices.DeleteFunc(items, func(it *item) bool { return err != nil || it.before != nil && !it.changes() })
	if len(items) == 0 {
		return err
	}
	if err := r.applyAll(ctx, func(it *item) bool { return slices.Contains(items, it) }); err != nil {
		return err
	}
	return r.waitForBuilds(ctx)
}

func (r *rollout) apply(ctx context.Context, it *item) (Action, error) {
	if err := r.lookAgain(ctx, it); err != nil {
		return "", err
	}
	adopted, err := r.adopt(ctx, it)
	if err != nil {
		return "", err
	}
	action := Created
	if it.before != nil {
		if action = Configured; !adopted && !it.changes() {
			return Unchanged, nil
		}
	}
	if r.DryRun {
		return action, nil
	}
	if it.resource == nil { // its CRD has just been applied
		if err := poll(ctx, time.Minute, func() (bool, error) { return r.locate(ctx, it) == nil, nil }); err != nil {
			return "", cmp.Or(r.locate(ctx, it), err)
		}
	}
	if err := r.send(ctx, it); err != nil {
		return "", err
	}
	it.isSent = true
	return action, nil
}

// changes reports whether applying would change the object. For one of Fission's, who owns its fields
// does not count: a write that leaves the spec as it is cuts off a builder, and makes poolmgr leak pods.
func (it *item) changes() bool {
	before, after := it.before, it.after
	if it.IsFission() {
		before, after = before.DeepCopy(), after.DeepCopy()
		before.SetManagedFields(nil)
		after.SetManagedFields(nil)
	}
	return !reflect.DeepEqual(before, after)
}

func (r *rollout) report(e Event) {
	r.telling.Lock()
	defer r.telling.Unlock()
	current := &r.outcomes[len(r.outcomes)-1]
	current.Events = append(current.Events, e)
	if r.Report != nil {
		r.Report(e)
	}
}

func (r *rollout) warnf(format string, args ...any) {
	r.telling.Lock()
	defer r.telling.Unlock()
	current, message := &r.outcomes[len(r.outcomes)-1], fmt.Sprintf(format, args...)
	current.Warnings = append(current.Warnings, message)
	if r.Warn != nil {
		r.Warn(message)
	}
}

func (r *rollout) waiting(what string, pending []fission.ID) {
	if r.Waiting != nil && len(pending) > 0 {
		r.Waiting(what, pending)
	}
}
