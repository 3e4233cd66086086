// Package rollouts runs the engine for each FissionRollout. It reads from the cache, and writes only what the
// engine decides, so a rollout at rest costs no request.
package rollouts

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/record"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/fission-krm/fission-krm/internal/config"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
	"github.com/fission-krm/fission-krm/internal/rollout/driver"
	"github.com/fission-krm/fission-krm/internal/rollout/probe"
	"github.com/fission-krm/fission-krm/internal/text"
)

// Reconciler is the controller.
type Reconciler struct {
	Client *kube.Client
	// Routers are the Services that a rollout may name, as namespace/name. The first is the default.
	Routers []string
	// Events takes those of rollouts. FluxEvents, if set, takes the same for their Kustomizations.
	Events, FluxEvents record.EventRecorder

	engine  *driver.Driver
	reader  reader
	routers map[string]*probe.Router
	wakeUps chan event.TypedGenericEvent[fission.ID]
	// removing has the rollouts that are gone, while some of their objects are not.
	removing sync.Map
}

// Reconcile takes one rollout a step further.
func (r *Reconciler) Reconcile(ctx context.Context, id fission.ID) (ctrl.Result, error) {
	found, err := r.reader.Rollouts(ctx, id.Namespace, id.Name)
	if err != nil {
		return ctrl.Result{}, err
	}
	var outcome driver.Outcome
	if len(found) == 0 {
		outcome, err = r.remove(ctx, id)
	} else {
		outcome, err = r.step(ctx, found[0])
	}
	r.reader.catchUp(ctx, outcome.Written, outcome.Deleted)
	if kube.IsRace(err) {
		return ctrl.Result{RequeueAfter: 50 * time.Millisecond}, nil
	}
	if outcome.SweepErr != nil { // which must not slow the rollout, as the back-off after an error would
		const pause = 30 * time.Second
		ctrl.Log.Error(outcome.SweepErr, "deleting leftovers", "rollout", id.String())
		outcome.After = min(cmp.Or(outcome.After, pause), pause)
	}
	return ctrl.Result{RequeueAfter: outcome.After}, err
}

func (r *Reconciler) step(ctx context.Context, wanted *api.FissionRollout) (driver.Outcome, error) {
	r.removing.Delete(wanted.ID())
	outcome, err := r.engine.Step(ctx, r.reader, wanted)
	if err != nil {
		return outcome, err
	}
	recordState(wanted.ID(), outcome.Status)
	// Through JSON, as the server keeps times only to the second.
	before, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&wanted.Status)
	after, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&outcome.Status)
	if equality.Semantic.DeepEqual(before, after) {
		return outcome, nil
	}
	status, err := json.Marshal(outcome.Status)
	if err != nil {
		return outcome, err
	}
	written, err := r.Client.ReplaceStatus(ctx, wanted.ID(), wanted.UID, status)
	if err != nil {
		return outcome, err
	}
	outcome.Written = append(outcome.Written, written)
	r.announce(ctx, wanted, outcome.Status)
	return outcome, nil
}

// remove takes away the objects of a rollout that was deleted on purpose. With no finalizer, deleting one never waits.
func (r *Reconciler) remove(ctx context.Context, id fission.ID) (outcome driver.Outcome, _ error) {
	forgetState(id)
	isOrphaned, err := r.isOrphaned(ctx, id)
	if err != nil || !isOrphaned {
		r.removing.Delete(id)
		r.engine.Forget(id)
		return outcome, err
	}
	r.removing.Store(id, true)
	outcome, err = r.engine.Remove(ctx, r.reader, id)
	if outcome.IsRemoved {
		r.removing.Delete(id)
	}
	return outcome, err
}

// isOrphaned is false if the objects are `apply`'s, or if their rollout has gone with its CRD.
func (r *Reconciler) isOrphaned(ctx context.Context, id fission.ID) (bool, error) {
	_, isRemoving := r.removing.Load(id)
	isMarked := false
	for _, kind := range append(fission.TriggerKinds(), fission.Function) {
		own, err := r.reader.Find(ctx, kind, id.Namespace, id.Name)
		if err != nil {
			return false, err
		}
		for _, o := range own {
			isOurs := o.Annotation(api.AnnotationController) == r.engine.Controller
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
	if _, err := r.Client.Get(ctx, id); !apierrors.IsNotFound(err) {
		return false, err
	}
	crd, err := r.Client.Get(ctx, crdID())
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && !crd.IsTerminating && string(crd.UID) == r.engine.Controller, err
}

func crdID() fission.ID {
	return fission.ID{Kind: fission.CRD, Name: "fissionrollouts." + config.Group}
}

// routerOf reads a token only from the rollout's own namespace, whose Role must allow that.
func (r *Reconciler) routerOf(ctx context.Context, wanted *api.FissionRollout) (*probe.Router, string, error) {
	service := cmp.Or(wanted.Spec.Settings.Router, r.Routers[0])
	router := r.routers[service]
	if router == nil {
		return nil, "", fmt.Errorf("rollout.router is %s, and the controller's --router allows only %s", service,
			text.List(r.Routers))
	}
	token, err := probe.Token(ctx, r.Client, wanted)
	return router, token, err
}
