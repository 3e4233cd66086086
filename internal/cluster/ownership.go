package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/builderstamp"
	"github.com/fission-krm/fission-krm/internal/fission/quantity"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/preview"
)

const (
	fieldManager = "fission-krm"
	// fissionManager is the field manager of all of Fission's controllers.
	fissionManager = "fission-bundle"
)

// checkOwner refuses to change what another generator declares. All generators
// are one field manager, so the server sees no conflict. They may share an equal object.
func (r *rollout) checkOwner(it *item) error {
	if it.before == nil || r.ForceConflicts {
		return nil
	}
	if theirs := it.before.GetAnnotations()[preview.Annotation]; theirs != it.Annotation(preview.Annotation) {
		return fmt.Errorf("%s exists already, and a preview shares no object with the project or with another "+
			"preview; give the preview another name", it.Object.ID())
	}
	owner := it.before.GetAnnotations()[fission.AnnotationGenerator]
	if owner == "" || owner == it.Generator() || declaredSpec(it.before) == declaredSpec(it.after) {
		return nil
	}
	return fmt.Errorf("%s belongs to the generator %q, which declares it differently; rename one, "+
		"or take it over with --force-conflicts", it.Object.ID(), owner)
}

// declaredSpec leaves out the builder's stamp, which differs from one generator to the next.
func declaredSpec(u *unstructured.Unstructured) string {
	o := view(u)
	builderstamp.Remove(o)
	return node.Canonical(o.Spec())
}

// adopt makes ours the fields that stand for the project's own settings, but have another manager.
// Otherwise a later change would conflict, and a field that the project drops would stay.
func (r *rollout) adopt(ctx context.Context, it *item) (adopted bool, err error) {
	if it.before == nil || !it.IsFission() {
		return false, nil
	}
	// With a label that we lack, we would drop it, and so might freeze a Function.
	fromOtherTools := r.ForceConflicts && !it.lacksLiveLabel()
	// A write that changes no spec makes poolmgr leak pods, so this waits until a quantity is dropped.
	quantities := it.Kind() == fission.Function && len(quantity.Of(view(it.after))) > len(quantity.Of(it.Object))
	if !fromOtherTools && !quantities {
		return false, nil
	}
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		current, err := it.resource.Get(ctx, it.Name(), metav1.GetOptions{})
		if err != nil {
			return err
		}
		patch, err := adoptionPatch(current, fromOtherTools, quantities)
		if adopted = patch != nil; adopted && !r.DryRun {
			options := metav1.PatchOptions{FieldManager: fieldManager}
			_, err = it.resource.Patch(ctx, it.Name(), types.MergePatchType, patch, options)
		}
		return err
	})
	if err != nil {
		return false, fmt.Errorf("%s: taking its fields over: %w", it.Object.ID(), err)
	}
	return adopted, nil
}

func (it *item) lacksLiveLabel() bool {
	for key := range it.before.GetLabels() {
		if node.Get(it.Node, "metadata", "labels", key) == nil {
			return true
		}
	}
	return false
}

// adoptionPatch returns nil if there is nothing to adopt.
func adoptionPatch(current *unstructured.Unstructured, fromOtherTools, quantities bool) ([]byte, error) {
	const ofQuantities = "fission-krm-quantities" // a manager that exists only within this function
	givers, entries := sets.New(ofQuantities), current.GetManagedFields()
	for i, entry := range slices.Clone(entries) {
		switch {
		case entry.Operation != metav1.ManagedFieldsOperationUpdate || entry.Subresource != "":
		case entry.Manager == fissionManager && quantities:
			taken, err := splitOffQuantities(&entries[i])
			if err != nil {
				return nil, err
			}
			if entry.Manager, entry.FieldsV1 = ofQuantities, taken; taken != nil {
				entries = append(entries, entry)
			}
		case fromOtherTools && isImperativeTool(entry.Manager):
			givers.Insert(entry.Manager)
		}
	}
	if !slices.ContainsFunc(entries, func(e metav1.ManagedFieldsEntry) bool {
		return givers.Has(e.Manager) && e.Subresource == ""
	}) {
		return nil, nil
	}
	upgraded := &metav1.PartialObjectMetadata{}
	upgraded.ResourceVersion, upgraded.ManagedFields = current.GetResourceVersion(), entries
	if err := csaupgrade.UpgradeManagedFields(upgraded, givers, fieldManager); err != nil {
		return nil, err
	}
	return json.Marshal(upgraded)
}

// isImperativeTool recognises a client-side apply, and Fission's CLI, whose manager is the name of its file.
func isImperativeTool(manager string) bool {
	return manager == "kubectl-client-side-apply" ||
		strings.HasPrefix(manager, "fission") && manager != fissionManager && manager != fieldManager
}

// splitOffQuantities takes the quantities out of a manager's fields, and returns them, or nil if there are none.
func splitOffQuantities(entry *metav1.ManagedFieldsEntry) (*metav1.FieldsV1, error) {
	all, quantities := fieldpath.NewSet(), fieldpath.NewSet()
	if err := all.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())); err != nil {
		return nil, err
	}
	for path := range all.All() {
		if n := len(path); n > 1 && path[n-2].FieldName != nil && path[n-1].FieldName != nil &&
			quantity.IsField(*path[n-2].FieldName, *path[n-1].FieldName) {
			quantities.Insert(path.Copy())
		}
	}
	if quantities.Empty() {
		return nil, nil
	}
	rest, err := all.Difference(quantities).ToJSON()
	if err != nil {
		return nil, err
	}
	entry.FieldsV1 = metav1.NewFieldsV1(string(rest))
	taken, err := quantities.ToJSON()
	return metav1.NewFieldsV1(string(taken)), err
}
