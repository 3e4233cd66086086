package rollouts

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/rollout"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
	"github.com/fission-krm/fission-krm/internal/rollout/driver"
	"github.com/fission-krm/fission-krm/internal/rollout/probe"
)

// Register has the manager run the controller, on so many rollouts at once.
func (r *Reconciler) Register(ctx context.Context, mgr ctrl.Manager, concurrent int) error {
	crd, err := r.Client.Get(ctx, crdID())
	if err != nil {
		return err
	}
	r.reader, r.routers = reader{mgr.GetCache(), r.Client}, map[string]*probe.Router{}
	for _, service := range r.Routers {
		r.routers[service] = probe.NewRouter(r.Client, probe.Address{Service: service, IsInCluster: true})
	}
	r.wakeUps = make(chan event.TypedGenericEvent[fission.ID])
	r.engine = &driver.Driver{
		Options: rollout.Options{Controller: string(crd.UID)}, Client: r.Client, Router: r.routerOf,
		Report: func(e kube.Event) { ctrl.Log.Info(e.String()) },
		Wake: func(id fission.ID) {
			select {
			case r.wakeUps <- event.TypedGenericEvent[fission.ID]{Object: id}:
			case <-ctx.Done():
			}
		},
	}
	b := builder.TypedControllerManagedBy[fission.ID](mgr).Named("fissionrollout").
		WithOptions(controller.TypedOptions[fission.ID]{MaxConcurrentReconciles: concurrent}).
		WatchesRawSource(source.TypedChannel(r.wakeUps, handler.TypedEnqueueRequestsFromMapFunc(
			func(_ context.Context, id fission.ID) []fission.ID { return []fission.ID{id} }))).
		Watches(&corev1.Pod{}, handler.TypedEnqueueRequestsFromMapFunc(r.rolloutOfPod))
	index := mgr.GetFieldIndexer().IndexField
	errs := []error{
		index(ctx, blank(fission.Rollout), byNeed, func(o client.Object) []string { return needsOf(view(o)) }),
		index(ctx, &corev1.Pod{}, byFunction, func(p client.Object) []string {
			return []string{p.GetLabels()[kube.LabelFunctionUID]}
		}),
	}
	for _, kind := range append(fission.Kinds(), fission.Rollout) {
		errs = append(errs, index(ctx, blank(kind), byKey, func(o client.Object) []string {
			return []string{driver.Key(view(o))}
		}))
		b = b.Watches(blank(kind), handler.TypedEnqueueRequestsFromMapFunc(r.concerned))
	}
	return errors.Join(append(errs, mgr.Add(manager.RunnableFunc(r.outlastCRD)), b.Complete(r))...)
}

func view(o client.Object) fission.Object {
	u, _ := o.(*unstructured.Unstructured)
	return kube.View(u)
}

// needsOf returns what a rollout may be waiting for, other than its own objects.
func needsOf(o fission.Object) (needs []string) {
	r, err := api.Decode(o)
	if err != nil || r.Validate() != nil {
		return nil
	}
	ids := rollout.Needs(r)
	for _, trigger := range r.Spec.Triggers {
		ids = append(ids, trigger.ID())
	}
	if r.Spec.Group != nil {
		for _, member := range r.Spec.Group.Members {
			ids = append(ids, r.ID().WithName(member))
		}
	}
	for _, id := range ids {
		needs = append(needs, id.String())
	}
	return needs
}

// concerned returns the rollouts that a change to an object may be news to.
func (r *Reconciler) concerned(ctx context.Context, changed client.Object) (ids []fission.ID) {
	o := view(changed)
	needs, own := []string{o.ID().String()}, api.RolloutOf(o)
	if o.Kind() == fission.Rollout {
		own = o.Name()
		for _, trigger := range node.Items(o.Spec(), "triggers") { // another may want one that this gives up
			id := fission.Object{Node: trigger}.ID()
			id.Namespace = o.Namespace()
			needs = append(needs, id.String())
		}
	}
	if own != "" {
		ids = append(ids, fission.ID{Kind: fission.Rollout, Namespace: o.Namespace(), Name: own})
	}
	for _, need := range needs {
		waiting, err := r.reader.list(ctx, fission.Rollout, client.InNamespace(o.Namespace()),
			client.MatchingFields{byNeed: need})
		if err != nil {
			ctrl.Log.Error(err, "finding the rollouts that need "+need)
		}
		for _, other := range waiting {
			ids = append(ids, other.ID())
		}
	}
	return ids
}

func (r *Reconciler) rolloutOfPod(ctx context.Context, p client.Object) []fission.ID {
	labels := p.GetLabels()
	id := fission.ID{Kind: fission.Function, Namespace: labels["functionNamespace"],
		Name: labels[kube.LabelFunctionName]}
	fn, _ := r.reader.Get(ctx, id) // if it is not in the cache yet, its own arrival will be news
	if fn == nil {
		return nil
	}
	return []fission.ID{{Kind: fission.Rollout, Namespace: fn.Namespace(), Name: api.RolloutOf(fn.Object)}}
}

// outlastCRD ends the program once its CRD has been made anew, since the objects that it marks must name the new one.
func (r *Reconciler) outlastCRD(ctx context.Context) error {
	defer r.engine.Close()
	for kube.Sleep(ctx, 30*time.Second) == nil {
		crd, err := r.Client.Get(ctx, crdID())
		if err == nil && string(crd.UID) != r.engine.Controller {
			return errors.New("the CRD has been installed anew, so the controller starts again")
		}
	}
	return nil
}
