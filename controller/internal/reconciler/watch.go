package reconciler

import (
	"context"

	"github.com/fluxcd/pkg/runtime/predicates"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/fission-krm/fission-krm/controller/api/v1alpha1"
)

const sourceIndex = "source"

// Register adds the controller to a manager.
func (r *Reconciler) Register(ctx context.Context, manager ctrl.Manager, options controller.Options) error {
	r.published = map[types.NamespacedName]publication{}
	err := manager.GetFieldIndexer().IndexField(ctx, &v1alpha1.FissionArtifact{}, sourceIndex,
		func(o client.Object) []string {
			object := o.(*v1alpha1.FissionArtifact)
			return []string{object.Spec.SourceRef.Kind + "/" + sourceKey(object).String()}
		})
	if err != nil {
		return err
	}
	onlyDeletion := predicate.NewPredicateFuncs(func(client.Object) bool { return false })
	onlyDeletion.DeleteFunc = nil
	b := ctrl.NewControllerManagedBy(manager).WithOptions(options).
		For(&v1alpha1.FissionArtifact{}, builder.WithPredicates(
			predicate.Or(predicate.GenerationChangedPredicate{}, predicates.ReconcileRequestedPredicate{}))).
		Owns(&sourcev1.ExternalArtifact{}, builder.OnlyMetadata, builder.WithPredicates(onlyDeletion))
	for kind, empty := range sourceKinds() {
		b = b.Watches(empty, handler.EnqueueRequestsFromMapFunc(r.usersOf(kind)),
			builder.WithPredicates(predicate.Funcs{UpdateFunc: hasNewArtifact}))
	}
	return b.Complete(r)
}

func hasNewArtifact(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(source).GetArtifact(), e.ObjectNew.(source).GetArtifact()
	return after != nil && (before == nil || before.Digest != after.Digest || before.Revision != after.Revision ||
		e.ObjectOld.GetGeneration() != e.ObjectNew.GetGeneration())
}

func (r *Reconciler) usersOf(kind string) handler.MapFunc {
	return func(ctx context.Context, o client.Object) (requests []ctrl.Request) {
		var users v1alpha1.FissionArtifactList
		key := kind + "/" + client.ObjectKeyFromObject(o).String()
		if err := r.Client.List(ctx, &users, client.MatchingFields{sourceIndex: key}); err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "listing the users of a source", "source", key)
		}
		for _, user := range users.Items {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&user)})
		}
		return requests
	}
}
