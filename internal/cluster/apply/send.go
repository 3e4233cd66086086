package apply

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// send applies an object on the server, and keeps what the server makes of it.
func (r *run) send(ctx context.Context, it *item, dryRun ...string) error {
	body, err := it.MarshalJSON()
	if err != nil {
		return fmt.Errorf("%s: %w", it.ID(), err)
	}
	patch := func(force bool) (err error) {
		it.after, err = it.resource.Patch(ctx, it.Name(), types.ApplyPatchType, body, metav1.PatchOptions{
			FieldManager: kube.FieldManager, FieldValidation: metav1.FieldValidationStrict, Force: &force,
			DryRun: dryRun,
		})
		return err
	}
	if err = patch(r.ForceConflicts); apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict) {
		if conflicts := conflictsWithOtherTools(err); len(conflicts) > 0 {
			return fmt.Errorf("%s: %s\nAnother tool has set those fields. Make the config agree with it, "+
				"or take them over with --force-conflicts. To go back to an earlier release, use "+
				"`fission-krm rollback`", it.ID(), strings.Join(conflicts, "\n"))
		}
		err = patch(true)
	}
	if err != nil {
		it.after = nil
		return fmt.Errorf("%s: %w", it.ID(), err)
	}
	return nil
}

// conflictsWithOtherTools leaves out the conflicts with our own patches, which the server takes for another manager's.
func conflictsWithOtherTools(err error) (conflicts []string) {
	var refusal *apierrors.StatusError
	if !errors.As(err, &refusal) {
		return []string{err.Error()}
	}
	for _, cause := range refusal.Status().Details.Causes {
		var manager string
		_, _ = fmt.Sscanf(cause.Message, "conflict with %q", &manager) // the server names it nowhere else
		if manager != kube.FieldManager {
			conflicts = append(conflicts, cause.Message+": "+cause.Field)
		}
	}
	return conflicts
}
