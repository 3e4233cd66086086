package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// reportProgress says that a render has begun. A failure stays in sight until its outcome is known.
func (r *run) reportProgress(ctx context.Context) error {
	const message = "rendering %s"
	status := r.object.Status
	conditions.MarkReconciling(r.object, meta.ProgressingReason, message, status.LastAttemptedSourceRevision)
	if !conditions.IsFalse(r.object, meta.ReadyCondition) ||
		status.LastAttemptedSourceRevision != r.written.Status.LastAttemptedSourceRevision {
		conditions.MarkUnknown(r.object, meta.ReadyCondition, meta.ProgressingReason, message,
			status.LastAttemptedSourceRevision)
	}
	return r.writeStatus(ctx)
}

// report publishes the outcome: first to the ExternalArtifact, so that Ready=True means that Flux has been told.
func (r *run) report(ctx context.Context, published publication, outcome error) error {
	status := &r.object.Status
	status.ObservedGeneration = r.object.Generation
	status.LastHandledReconcileAt, _ = meta.ReconcileAnnotationValue(r.object.Annotations)
	conditions.Delete(r.object, meta.ReconcilingCondition)
	conditions.Delete(r.object, meta.StalledCondition)
	if outcome != nil {
		return r.reportFailure(ctx, outcome)
	}
	revision := published.artifact.Revision
	isNews := !r.external.Status.Artifact.HasRevision(revision) || !conditions.IsReady(r.external)
	err := r.changeExternal(ctx, func(external *sourcev1.ExternalArtifact) {
		external.Status.Artifact = &published.artifact
		conditions.MarkTrue(external, meta.ReadyCondition, meta.SucceededReason, "stored artifact for revision %s",
			revision)
	})
	if err != nil {
		return err
	}
	r.collect(ctx, published.artifact)
	status.Revision, status.SourceRevision = revision, status.LastAttemptedSourceRevision
	message := "rendered " + status.SourceRevision
	if published.Warnings != "" {
		message += "\n" + published.Warnings
	}
	conditions.MarkTrue(r.object, meta.ReadyCondition, meta.SucceededReason, "%s", message)
	err = r.writeStatus(ctx)
	if isNews {
		r.event(corev1.EventTypeNormal, "NewArtifact", message)
	}
	return err
}

func (r *run) reportFailure(ctx context.Context, outcome error) error {
	cause, _ := errors.AsType[failure](outcome)
	reason, message := cmp.Or(cause.reason, meta.FailedReason), fmt.Sprintf("%.5000s", outcome)
	conditions.MarkFalse(r.object, meta.ReadyCondition, reason, "%s", message)
	if cause.isStalled {
		conditions.MarkStalled(r.object, reason, "%s", message)
	} else {
		conditions.MarkReconciling(r.object, meta.ProgressingWithRetryReason, "trying again")
	}
	if r.external == nil {
		return r.writeStatus(ctx)
	}
	isNews := conditions.GetMessage(r.external, meta.ReadyCondition) != message
	err := errors.Join(r.changeExternal(ctx, func(external *sourcev1.ExternalArtifact) {
		conditions.MarkFalse(external, meta.ReadyCondition, reason, "%s", message)
	}), r.writeStatus(ctx))
	if isNews {
		r.event(corev1.EventTypeWarning, reason, message)
	}
	return err
}

func (r *run) event(kind, reason, message string) {
	key := sourcev1.GroupVersion.Group + "/" + eventv1.MetaRevisionKey
	r.Events.AnnotatedEventf(r.external, map[string]string{key: r.object.Status.LastAttemptedSourceRevision}, kind,
		reason, "%s", message)
}

func (r *run) changeExternal(ctx context.Context, change func(*sourcev1.ExternalArtifact)) error {
	before := r.external.DeepCopy()
	change(r.external)
	if data, _ := client.MergeFrom(before).Data(r.external); string(data) == "{}" {
		return nil
	}
	return r.Client.Status().Patch(ctx, r.external.DeepCopy(), client.MergeFrom(before))
}

// writeStatus sends one patch. Flux's patch helper sends the conditions apart from the rest, so that a reader
// could see Ready beside the revision before.
func (r *run) writeStatus(ctx context.Context) error {
	if equality.Semantic.DeepEqual(r.written.Status, r.object.Status) {
		return nil
	}
	// A copy takes the answer, which may hold a newer spec than the one that this run is about.
	err := r.Client.Status().Patch(ctx, r.object.DeepCopy(), client.MergeFrom(r.written))
	r.written = r.object.DeepCopy()
	return client.IgnoreNotFound(err)
}
