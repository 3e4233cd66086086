// Package rollouts runs the engine's loop under controller-runtime, and reports on it.
package rollouts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/control"
	"github.com/fission-krm/fission-krm/internal/engine/driver"
	"github.com/fission-krm/fission-krm/internal/engine/probe"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Reconciler is the controller.
type Reconciler struct {
	Client *kubeapi.Client
	// Routers are the Services that a rollout may name, as namespace/name. The first is the default. With none,
	// a rollout has that of the Fission that watches its namespace.
	Routers []string
	// Events takes those of rollouts. FluxEvents, if set, takes the same for their Kustomizations.
	Events, FluxEvents record.EventRecorder

	loop    *control.Reconciler
	routers sync.Map // of *probe.Router, by Service
}

// Register has the manager run the controller, on so many rollouts at once.
func (r *Reconciler) Register(ctx context.Context, mgr ctrl.Manager, concurrent int) error {
	crd, err := r.Client.Get(ctx, control.CRD())
	if err != nil {
		return err
	}
	wakeUps := make(chan event.TypedGenericEvent[fission.ID])
	engine := &driver.Driver{
		Options: rollout.Options{Controller: string(crd.UID)}, Client: r.Client,
		Prober: probe.Cluster{Client: r.Client, Router: r.routerOf},
		Report: func(e kubeapi.Event) { ctrl.Log.Info(e.String()) },
		Wake: func(id fission.ID) {
			select {
			case wakeUps <- event.TypedGenericEvent[fission.ID]{Object: id}:
			case <-ctx.Done():
			}
		},
	}
	r.loop = &control.Reconciler{
		Engine: engine, Cache: &reader{cache: mgr.GetCache(), live: r.Client}, Announce: r.announce,
		Retire: forgetState,
	}
	b := builder.TypedControllerManagedBy[fission.ID](mgr).Named("fissionrollout").
		WithOptions(controller.TypedOptions[fission.ID]{MaxConcurrentReconciles: concurrent}).
		WatchesRawSource(source.TypedChannel(wakeUps, handler.TypedEnqueueRequestsFromMapFunc(
			func(_ context.Context, id fission.ID) []fission.ID { return []fission.ID{id} }))).
		Watches(&corev1.Pod{}, handler.TypedEnqueueRequestsFromMapFunc(
			func(_ context.Context, p client.Object) []fission.ID {
				return r.loop.ConcernedByPodOf(types.UID(p.GetLabels()[kube.LabelFunctionUID]))
			}))
	index := mgr.GetFieldIndexer().IndexField
	errs := []error{index(ctx, &corev1.Pod{}, byFunction, func(p client.Object) []string {
		return []string{p.GetLabels()[kube.LabelFunctionUID]}
	})}
	for _, kind := range driver.Kinds() {
		errs = append(errs, index(ctx, blank(kind), byKey, keysOf))
		b = b.Watches(blank(kind), r.handlerOf(kind))
	}
	patrol := manager.RunnableFunc(func(ctx context.Context) error {
		engine.Patrol(ctx)
		return nil
	})
	return errors.Join(append(errs, mgr.Add(patrol), mgr.Add(manager.RunnableFunc(r.outlastCRD)), b.Complete(r))...)
}

// Reconcile takes one rollout a step further.
func (r *Reconciler) Reconcile(ctx context.Context, id fission.ID) (ctrl.Result, error) {
	after, err := r.loop.Reconcile(ctx, id)
	if err != nil { // the queue's own back-off would leave a release unwatched for minutes
		ctrl.Log.Error(err, "it is tried again", "rollout", id.String())
	}
	return ctrl.Result{RequeueAfter: after}, nil
}

type queue = workqueue.TypedRateLimitingInterface[fission.ID]

func (r *Reconciler) handlerOf(kind fission.Kind) handler.TypedFuncs[client.Object, fission.ID] {
	versionOf := func(o client.Object) control.Version {
		if o == nil {
			return control.Version{}
		}
		return control.Version{ResourceVersion: o.GetResourceVersion(), Keys: keysOf(o)}
	}
	enqueue := func(q queue, before, after client.Object) {
		o := cmp.Or(after, before)
		id := fission.ID{Kind: kind, Namespace: o.GetNamespace(), Name: o.GetName()}
		for _, concerned := range r.loop.Concerned(id, versionOf(before), versionOf(after)) {
			q.Add(concerned)
		}
	}
	return handler.TypedFuncs[client.Object, fission.ID]{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { enqueue(q, nil, e.Object) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) { enqueue(q, e.ObjectOld, e.ObjectNew) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) { enqueue(q, e.Object, nil) },
	}
}

// routerOf reads a token only from the rollout's own namespace, whose Role must allow that.
func (r *Reconciler) routerOf(ctx context.Context, wanted *api.FissionRollout) (*probe.Router, string, error) {
	allowed, err := r.allowedRouters(ctx, wanted.Namespace)
	if err != nil {
		return nil, "", err
	}
	service := cmp.Or(wanted.Spec.Settings.Router, allowed[0])
	if !slices.Contains(allowed, service) {
		return nil, "", &rollout.Obstacle{
			Reason: api.ReasonRouterUnreachable, Cure: "change that, or add it to the controller's --router",
			Cause: fmt.Sprintf("rollout.router is %s, and the controller may call only %s", service,
				text.List(allowed)),
		}
	}
	known, isKnown := r.routers.Load(service)
	if !isKnown {
		known, _ = r.routers.LoadOrStore(service,
			probe.NewRouter(r.Client, probe.Address{Service: service, IsInCluster: true}))
	}
	router, _ := known.(*probe.Router)
	token, err := probe.Token(ctx, r.Client, wanted)
	return router, token, err
}

// allowedRouters does not choose between two Fissions, since one may be a tenant's imitation.
func (r *Reconciler) allowedRouters(ctx context.Context, namespace string) ([]string, error) {
	if len(r.Routers) > 0 {
		return r.Routers, nil
	}
	installations, err := r.Client.Installations(ctx)
	if found := installations.Watching(namespace); len(found) > 1 {
		return nil, &rollout.Obstacle{
			Reason: api.ReasonRouterUnreachable, Cure: "name the right router in the controller's --router",
			Cause: fmt.Sprintf("both the Fission in %s and that in %s watch the namespace %s", found[0].Namespace,
				found[1].Namespace, namespace),
		}
	}
	return []string{installations.Router(namespace)}, err
}

// outlastCRD ends the program once its CRD has been made anew, since the ledgers that it writes must name the new one.
func (r *Reconciler) outlastCRD(ctx context.Context) error {
	defer r.loop.Engine.Close()
	for kubeapi.Sleep(ctx, 30*time.Second) == nil {
		crd, err := r.Client.Get(ctx, control.CRD())
		if err == nil && string(crd.UID) != r.loop.Engine.Controller {
			return errors.New("the CRD has been installed anew, so the controller starts again")
		}
	}
	return nil
}
