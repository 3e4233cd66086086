package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/collect"
	"github.com/fission-krm/fission-krm/internal/engine/driver"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/builderstamp"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/parallel"
)

// item is one plain object to apply.
type item struct {
	fission.Object
	resource dynamic.ResourceInterface
	// before is the object in the cluster, if any, and after is what applying makes of it.
	before, after *unstructured.Unstructured
}

// isLate is true of what names a Function, and so waits until each has passed.
func (it *item) isLate() bool { return it.Wave() == fission.TriggerWave }

// prepareItems has the server try each plain object.
func (r *run) prepareItems(ctx context.Context) error {
	hasCRD := slices.ContainsFunc(r.Plain, func(o fission.Object) bool { return o.Kind() == fission.CRD })
	for _, o := range fission.Sorted(r.Plain) {
		it := &item{Object: o.Clone()}
		if it.Generator() != "" && (it.Kind() == fission.Package || it.Kind() == fission.Environment) {
			it.SetAnnotation(collect.AnnotationDeclared, "apply")
		}
		builderstamp.Update(it.Object)
		err := r.locate(ctx, it)
		mayGetItsCRD := errors.Is(err, kubeapi.ErrNotServed) && hasCRD && !it.IsFission()
		if err != nil && !mayGetItsCRD {
			return err
		}
		r.items, r.desired[it.ID()] = append(r.items, it), it
	}
	return parallel.Limit(kubeapi.Parallelism, len(r.items), func(i int) error { return r.rehearse(ctx, r.items[i]) })
}

func (r *run) locate(ctx context.Context, it *item) error {
	namespace := cmp.Or(it.Namespace(), r.client.Namespace)
	kind := metav1.TypeMeta{APIVersion: it.APIVersion(), Kind: node.Text(it.Node, "kind")}
	resource, isNamespaced, err := r.client.Resource(ctx, kind.GroupVersionKind(), namespace)
	it.resource = resource
	if isNamespaced {
		it.SetNamespace(namespace, nil)
	}
	return err
}

// rehearse reads an object, and has the server try the apply.
func (r *run) rehearse(ctx context.Context, it *item) (err error) {
	if it.resource == nil {
		return nil
	}
	it.before, err = it.resource.Get(ctx, it.Name(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		it.before = nil
	} else if err != nil {
		return fmt.Errorf("%s: %w", it.ID(), err)
	}
	builderstamp.KeepRenewal(it.Object, kube.View(it.before))
	live := kube.View(it.before)
	if builderstamp.Get(live) != "" && kube.DeployedBy(it.before.GetLabels(), live.Annotation) != "" &&
		!r.ForceConflicts {
		// Its deployer declares it, and has stamped it with annotations of its own.
		it.SetAnnotation(collect.AnnotationDeclared, "")
		builderstamp.Keep(it.Object, live)
	}
	err = r.send(ctx, it, metav1.DryRunAll)
	if r.lacksOnlyItsNamespace(it.Object, err) {
		return nil
	}
	if err != nil || it.before == nil {
		return err
	}
	return r.checkOwner(it.Object, kube.View(it.before), declaredSpec(it.before) == declaredSpec(it.after))
}

func (r *run) lacksOnlyItsNamespace(o fission.Object, err error) bool {
	return apierrors.IsNotFound(err) && r.desired[fission.ID{Kind: fission.Namespace, Name: o.Namespace()}] != nil
}

// applyItems applies those that match, a kind at a time.
func (r *run) applyItems(ctx context.Context, match func(*item) bool) error {
	items := slices.DeleteFunc(slices.Clone(r.items), func(it *item) bool { return !match(it) })
	for len(items) > 0 {
		n := 1
		for n < len(items) && items[n].Kind() == items[0].Kind() {
			n++
		}
		actions := make([]kubeapi.Action, n)
		err := parallel.Limit(kubeapi.Parallelism, n, func(i int) (err error) {
			actions[i], err = r.applyItem(ctx, items[i])
			return err
		})
		for i, action := range actions {
			if action != "" {
				r.report(kubeapi.Event{ID: items[i].ID(), Action: action})
			}
		}
		if err != nil {
			return err
		}
		items = items[n:]
	}
	return nil
}

func (r *run) applyItem(ctx context.Context, it *item) (kubeapi.Action, error) {
	if it.isLate() && !r.DryRun { // it may have changed during the wait
		if err := r.rehearse(ctx, it); err != nil {
			return "", err
		}
	}
	isAdopted, err := r.adopt(ctx, it)
	action := kubeapi.Configured
	switch {
	case err != nil:
		return "", err
	case it.before == nil:
		action = kubeapi.Created
	case !isAdopted && !it.changes():
		return kubeapi.Unchanged, nil
	}
	if r.DryRun {
		return action, nil
	}
	if it.resource == nil { // its CRD has just been applied
		isServed := func() (bool, error) { return r.locate(ctx, it) == nil, nil }
		if err := kubeapi.Poll(ctx, time.Minute, isServed); err != nil {
			return "", cmp.Or(r.locate(ctx, it), err)
		}
	}
	if err := r.send(ctx, it); err != nil {
		return "", err
	}
	return action, nil
}

// changes reports whether applying would change the object. For one of Fission's, who owns its fields
// does not count: a write that leaves the spec as it is cuts off a builder.
func (it *item) changes() bool {
	before, after := it.before, it.after
	if it.IsFission() || it.Kind() == fission.Rollout {
		before, after = before.DeepCopy(), after.DeepCopy()
		before.SetManagedFields(nil)
		after.SetManagedFields(nil)
	}
	return !reflect.DeepEqual(before, after)
}

// restoreItems puts back the Packages and Environments that another tool has deleted since they were applied.
func (r *run) restoreItems(ctx context.Context, now *driver.Snapshot) error {
	return r.applyItems(ctx, func(it *item) bool {
		isGone := (it.Kind() == fission.Package || it.Kind() == fission.Environment) && now.Object(it.ID()) == nil
		if isGone {
			it.before = nil
		}
		return isGone
	})
}
