package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/fission"
)

// send applies an object on the server, and keeps what the server makes of it.
func (r *rollout) send(ctx context.Context, it *item, dryRun ...string) error {
	body, err := yaml.NewRNode(it.Node).MarshalJSON()
	if err != nil {
		return fmt.Errorf("%s: %w", it.Object.ID(), err)
	}
	patch := func(force bool) (err error) {
		it.after, err = it.resource.Patch(ctx, it.Name(), types.ApplyPatchType, body, metav1.PatchOptions{
			FieldManager: fieldManager, FieldValidation: metav1.FieldValidationStrict, Force: &force, DryRun: dryRun,
		})
		return err
	}
	if err = patch(r.ForceConflicts); apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict) {
		if conflicts := conflictsWithOtherTools(it.Kind(), err); len(conflicts) > 0 {
			return fmt.Errorf("%s: %s\nAnother tool has set those fields. Make the config agree with it, "+
				"or take them over with --force-conflicts", it.Object.ID(), strings.Join(conflicts, "\n"))
		}
		err = patch(true)
	}
	if err != nil {
		it.after = nil
		return fmt.Errorf("%s: %w", it.Object.ID(), err)
	}
	return nil
}

// conflictsWithOtherTools leaves out the conflicts that stand for nobody's choice. Fission's controllers
// write a whole Function back to add a finalizer, and so come to own every zero that we omit and every
// quantity that they spell anew. And the server takes our own patches for another manager's.
func conflictsWithOtherTools(kind fission.Kind, err error) (conflicts []string) {
	var refusal *apierrors.StatusError
	if !errors.As(err, &refusal) {
		return []string{err.Error()}
	}
	for _, cause := range refusal.Status().Details.Causes {
		var manager string
		_, _ = fmt.Sscanf(cause.Message, "conflict with %q", &manager) // the server names it nowhere else
		if manager != fieldManager && (manager != fissionManager || kind != fission.Function) {
			conflicts = append(conflicts, cause.Message+": "+cause.Field)
		}
	}
	return conflicts
}
