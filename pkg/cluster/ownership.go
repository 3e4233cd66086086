package cluster

import (
	"context"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"k8s.io/client-go/util/retry"

	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/pkg/fission"
)

// checkOwner refuses to change what another generator declares. All generators
// are one field manager, so the server sees no conflict. They may share an equal object.
func (r *rollout) checkOwner(it *item) error {
	if it.before == nil || r.ForceConflicts {
		return nil
	}
	owner := it.before.GetAnnotations()[fission.AnnotationGenerator]
	if owner == "" || owner == it.Generator() || reflect.DeepEqual(it.before.Object["spec"], it.after.Object["spec"]) {
		return nil
	}
	return fmt.Errorf("%s belongs to the generator %q, which declares it differently; rename one, or take it over with --force-conflicts", idOf(it.Object), owner)
}

// adopt makes ours the fields that Fission's CLI or a client-side apply has set.
// Otherwise each later change would conflict, and a field that the project drops would stay.
func (r *rollout) adopt(ctx context.Context, it *item) (adopted bool, err error) {
	if !r.ForceConflicts || it.before == nil || !it.IsFission() {
		return false, nil
	}
	for key := range it.before.GetLabels() {
		if node.Get(it.Node, "metadata", "labels", key) == nil {
			return false, nil // we would drop it, and so might freeze a Function
		}
	}
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		current, err := it.resource.Get(ctx, it.Name(), metav1.GetOptions{})
		if err != nil {
			return err
		}
		patch, err := csaupgrade.UpgradeManagedFieldsPatch(current, sets.New("fission", "fission.exe", "kubectl-client-side-apply"), fieldManager)
		if adopted = patch != nil; adopted && !r.DryRun {
			_, err = it.resource.Patch(ctx, it.Name(), types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
		}
		return err
	})
	if err != nil {
		return false, fmt.Errorf("%s: taking its fields over: %w", idOf(it.Object), err)
	}
	return adopted, nil
}
