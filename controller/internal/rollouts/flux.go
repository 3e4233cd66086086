package rollouts

import (
	"context"
	"slices"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// Flux applies no commit while it waits for the last, so it is told not to wait for rollouts. It then learns of a
// verdict only from this file.

// kustomizationOf returns the one that has applied a rollout. Anyone can write Flux's labels, so it must confirm that.
func (r *Reconciler) kustomizationOf(ctx context.Context, of *api.FissionRollout) (_ kube.Inventory, isFound bool) {
	id := fission.ID{
		Kind: kube.Kustomization, Namespace: of.Labels[deployer.FluxNamespaceLabel],
		Name: of.Labels[deployer.FluxNameLabel],
	}
	var holder kube.Inventory
	if id.Name == "" || id.Namespace == "" {
		return holder, false
	}
	err := kubeapi.Poll(ctx, time.Minute, func() (_ bool, err error) { // Flux writes its inventory after applying
		holder, err = kubeapi.GetAs[kube.Inventory](ctx, r.Client, id)
		return slices.Contains(holder.Declared(), of.ID()), err
	})
	return holder, err == nil
}

// tellFlux repeats an Event for the rollout's Kustomization, since an Alert carries only those of Flux's own kinds.
func (r *Reconciler) tellFlux(ctx context.Context, of *api.FissionRollout, kind, reason, message string) {
	holder, isFound := r.kustomizationOf(ctx, of)
	if !isFound {
		return
	}
	subject := blank(kube.Kustomization)
	subject.SetNamespace(holder.Metadata.Namespace)
	subject.SetName(holder.Metadata.Name)
	subject.SetUID(holder.Metadata.UID)
	r.FluxEvents.Eventf(subject, kind, reason, "FissionRollout %s/%s: %s", of.Namespace, of.Name, message)
}

// wakeFlux has the Kustomization look at its rollouts again, as `flux reconcile` does. Flux does that once for any
// number of requests that come while it is at work. If this fails, it looks at its next interval.
func (r *Reconciler) wakeFlux(ctx context.Context, of *api.FissionRollout) {
	holder, isFound := r.kustomizationOf(ctx, of)
	if !isFound {
		return
	}
	id := fission.ID{Kind: kube.Kustomization, Namespace: holder.Metadata.Namespace, Name: holder.Metadata.Name}
	request := map[string]*string{api.AnnotationRetry: new(time.Now().Format(time.RFC3339Nano))}
	_, err := r.Client.Merge(ctx, id, kubeapi.Change{Metadata: kubeapi.ChangedMetadata{Annotations: request}})
	if err != nil {
		ctrl.Log.Error(err, "Flux is not asked to look again", "rollout", of.ID().String())
	}
}
