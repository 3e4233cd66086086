package apply

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"k8s.io/client-go/util/retry"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/builderstamp"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/fission/preview"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// checkOwner refuses to change what another generator declares. All generators
// are one field manager, so the server sees no conflict. They may share an equal object.
func (r *run) checkOwner(wanted, live fission.Object, isEqual bool) error {
	owner := live.Generator()
	switch {
	case r.ForceConflicts:
		return nil
	case live.Annotation(preview.Annotation) != wanted.Annotation(preview.Annotation):
		return fmt.Errorf("%s exists already, and a preview shares no object with the project or with another "+
			"preview; give the preview another name", live.ID())
	case owner == "" || owner == wanted.Generator() || isEqual:
		return nil
	}
	return fmt.Errorf("%s belongs to the generator %q, which declares it differently; rename one, "+
		"or take it over with --force-conflicts", live.ID(), owner)
}

// declaredSpec leaves out the builder's stamp, which differs from one generator to the next.
func declaredSpec(u *unstructured.Unstructured) string {
	o := kube.View(u)
	builderstamp.Remove(o)
	return node.Canonical(o.Spec())
}

// adopt makes ours the fields that an imperative tool has set, under --force-conflicts. Otherwise a later change
// would conflict, and a field that the project drops would stay.
func (r *run) adopt(ctx context.Context, it *item) (isAdopted bool, _ error) {
	if it.before == nil || !it.IsFission() || !r.ForceConflicts {
		return false, nil
	}
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		current, err := it.resource.Get(ctx, it.Name(), metav1.GetOptions{})
		if err != nil {
			return err
		}
		givers := sets.New[string]()
		for _, entry := range current.GetManagedFields() {
			if isImperativeTool(entry.Manager) {
				givers.Insert(entry.Manager)
			}
		}
		patch, err := csaupgrade.UpgradeManagedFieldsPatch(current, givers, kube.FieldManager)
		isAdopted = patch != nil
		if isAdopted && !r.DryRun {
			_, err = it.resource.Patch(ctx, it.Name(), types.JSONPatchType, patch, metav1.PatchOptions{})
		}
		return err
	})
	if err != nil {
		return false, fmt.Errorf("%s: taking its fields over: %w", it.ID(), err)
	}
	return isAdopted, nil
}

// isImperativeTool recognises a client-side apply, and Fission's CLI, whose manager is the name of its file.
func isImperativeTool(manager string) bool {
	return manager == "kubectl-client-side-apply" ||
		strings.HasPrefix(manager, "fission") && manager != kube.FissionManager && manager != kube.FieldManager
}
