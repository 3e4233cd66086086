package reconciler

import (
	"cmp"
	"context"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fission-krm/fission-krm/controller/api/v1alpha1"
	"github.com/fission-krm/fission-krm/controller/internal/renderer"
)

// originRevision is the key of an artifact's metadata that Flux reports as the commit behind it.
const originRevision = "org.opencontainers.image.revision"

// ownExternalArtifact finds or creates it, also before there is anything to publish: events are about it, since
// Flux's Alerts take only Flux's kinds.
func (r *run) ownExternalArtifact(ctx context.Context) error {
	ref := meta.NamespacedObjectKindReference{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.Kind, Name: r.object.Name,
		Namespace: r.object.Namespace,
	}
	owners := []metav1.OwnerReference{
		{APIVersion: ref.APIVersion, Kind: ref.Kind, Name: ref.Name, UID: r.object.UID, Controller: new(true)},
	}
	external := &sourcev1.ExternalArtifact{}
	err := r.Live.Get(ctx, client.ObjectKeyFromObject(r.object), external)
	switch {
	case apierrors.IsNotFound(err):
		external.Namespace, external.Name, external.OwnerReferences = ref.Namespace, ref.Name, owners
		external.Spec.SourceRef = &ref
		err = r.Client.Create(ctx, external)
	case err != nil:
	case external.Spec.SourceRef == nil || *external.Spec.SourceRef != ref:
		return stalled(v1alpha1.AccessDenied, "another controller has made the ExternalArtifact %s; "+
			"delete that, or give this FissionArtifact another name", ref.Name)
	case !metav1.IsControlledBy(external, r.object): // an earlier object of this name has left it
		before := external.DeepCopy()
		external.OwnerReferences = owners
		err = r.Client.Patch(ctx, external, client.MergeFrom(before))
	}
	if err == nil {
		r.external = external
	}
	return err
}

// archive puts the output where Flux can download it. All stages are one artifact, whose revision is the output's
// digest, since `dependsOn` holds a stage back only while the one before is at another revision of the same source.
func (r *run) archive(workspace renderer.Workspace, digest string, source *meta.Artifact) (meta.Artifact, error) {
	artifact := r.Storage.NewArtifactFor(sourcev1.ExternalArtifactKind, r.object, "sha256:"+digest, digest+".tar.gz")
	if err := r.Storage.MkdirAll(artifact); err != nil {
		return artifact, err
	}
	if err := r.Storage.Archive(&artifact, workspace.Output(), nil); err != nil {
		return artifact, err
	}
	artifact.Metadata = map[string]string{originRevision: cmp.Or(source.Metadata[originRevision], source.Revision)}
	current := r.external.Status.Artifact
	if current != nil && current.Revision == artifact.Revision {
		artifact.Metadata, artifact.LastUpdateTime = current.Metadata, current.LastUpdateTime
	}
	return artifact, nil
}

// collect runs once Flux has been told of the current artifact.
func (r *run) collect(ctx context.Context, current meta.Artifact) {
	if _, err := r.Storage.GarbageCollect(ctx, current, 5*time.Second); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "removing old artifacts")
	}
}
