// Package reconciler keeps an ExternalArtifact rendered for each FissionArtifact.
//
// A failure changes only conditions: the last good artifact stays, and so does all that Flux has applied from it.
package reconciler

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/artifact/storage"
	fluxcontroller "github.com/fluxcd/pkg/runtime/controller"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fission-krm/fission-krm/controller/api/v1alpha1"
	"github.com/fission-krm/fission-krm/controller/internal/renderer"
	"github.com/fission-krm/fission-krm/internal/render/storeurl"
)

// Settings are the controller's flags.
type Settings struct {
	// Interval is how often a project's archives are looked for in the store, and a failed render is tried again.
	Interval time.Duration
	Limits   renderer.Limits
	// SourceHosts are those that an artifact may be downloaded from.
	SourceHosts             []string
	AllowCrossNamespaceRefs bool
	Store                   storeurl.Service
	// WorkDir holds the workspaces.
	WorkDir string
}

// Reconciler is the controller.
type Reconciler struct {
	Settings
	// Client reads from the cache, and Live from the API server.
	Client  client.Client
	Live    client.Reader
	Events  record.EventRecorder
	Metrics fluxcontroller.Metrics
	Storage *storage.Storage
	// Shard selects the FissionArtifacts that are this controller's.
	Shard labels.Selector

	mu sync.Mutex
	// published is empty after a restart, and everything is then rendered again.
	published map[types.NamespacedName]publication
}

// inputs are all that a render depends on.
type inputs struct {
	uid        types.UID
	generation int64
	// sourceDigest is not its revision, which a changed `ignore` keeps.
	sourceDigest, requestedAt string
}

// publication is a render that has succeeded.
type publication struct {
	inputs
	renderer.Result
	artifact meta.Artifact
}

// failure is why a FissionArtifact is not ready.
type failure struct {
	reason string
	error
	// isStalled means that only a change to the object or to its source is likely to help.
	isStalled bool
}

func failed(reason string, err error) error {
	_, hasReason := errors.AsType[failure](err)
	if err == nil || hasReason {
		return err
	}
	return failure{reason: reason, error: err}
}

func stalled(reason, format string, args ...any) error {
	return failure{reason, fmt.Errorf(format, args...), true}
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	start, object := time.Now(), &v1alpha1.FissionArtifact{}
	// Not from the cache, which may lack the status that the run before has written.
	err := r.Live.Get(ctx, request.NamespacedName, object)
	if apierrors.IsNotFound(err) || err == nil && !r.Shard.Matches(labels.Set(object.Labels)) {
		return ctrl.Result{}, r.forget(ctx, request.NamespacedName)
	} else if err != nil {
		return ctrl.Result{}, err
	}
	if !object.DeletionTimestamp.IsZero() || object.Spec.Suspend {
		return ctrl.Result{}, nil
	}
	defer r.Metrics.RecordDuration(ctx, object, start)

	run := &run{Reconciler: r, object: object, written: object.DeepCopy()}
	published, err := run.reconcile(ctx)
	if ctx.Err() != nil { // We are shutting down, which says nothing of the project.
		return ctrl.Result{}, ctx.Err()
	}
	if err := run.report(ctx, published, err); err != nil {
		return ctrl.Result{}, err
	}
	cause, _ := errors.AsType[failure](err)
	if err != nil && !cause.isStalled {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: r.Interval}, nil
}

// run is one reconciliation.
type run struct {
	*Reconciler
	// written is the object as the API server has it.
	object, written *v1alpha1.FissionArtifact
	external        *sourcev1.ExternalArtifact
}

func (r *run) reconcile(ctx context.Context) (publication, error) {
	if err := r.ownExternalArtifact(ctx); err != nil {
		return publication{}, failed(v1alpha1.PublishFailed, err)
	}
	source, err := r.sourceArtifact(ctx)
	if err != nil {
		return publication{}, failed(v1alpha1.SourceNotReady, err)
	}
	r.object.Status.LastAttemptedSourceRevision = source.Revision
	requestedAt, _ := meta.ReconcileAnnotationValue(r.object.Annotations)
	next := publication{inputs: inputs{r.object.UID, r.object.Generation, source.Digest, requestedAt}}
	last := r.lastPublication()
	if last.inputs == next.inputs && r.isIntact(ctx, last) {
		return last, nil
	}
	if err := r.reportProgress(ctx); err != nil {
		return next, err
	}
	dir, err := os.MkdirTemp(r.WorkDir, "")
	if err != nil {
		return next, err
	}
	defer os.RemoveAll(dir)
	workspace := renderer.Workspace(dir)
	if err := r.fetch(ctx, source, workspace); err != nil {
		return next, failed(v1alpha1.SourceNotReady, err)
	}
	if next.Result, err = r.render(ctx, workspace); err != nil {
		return next, failed(v1alpha1.RenderFailed, err)
	}
	if err := r.fillStore(ctx, workspace, next.Stored); err != nil {
		return next, failed(v1alpha1.StoreFailed, err)
	}
	if err := r.findPublished(ctx, next.Published); err != nil {
		return next, failed(v1alpha1.ArchiveMissing, err)
	}
	if next.artifact, err = r.archive(workspace, next.Digest, source); err != nil {
		return next, failed(v1alpha1.PublishFailed, err)
	}
	r.remember(next)
	return next, nil
}

func (r *run) render(ctx context.Context, workspace renderer.Workspace) (renderer.Result, error) {
	spec := r.object.Spec
	request := renderer.Request{
		Workspace: workspace, IsGit: spec.SourceRef.Kind == sourcev1.GitRepositoryKind,
		Path: spec.Path, Overlay: spec.Overlay, Preview: spec.Preview, Namespace: spec.TargetNamespace,
		Images: map[string]string{},
		Limits: r.Limits,
	}
	for environment, image := range spec.Images {
		request.Images[environment] = string(image)
	}
	result, err := renderer.Run(ctx, request)
	if err == nil && result.Problems != "" {
		err = stalled(v1alpha1.RenderFailed, "%s does not render:\n%s", r.object.Status.LastAttemptedSourceRevision,
			result.Problems)
	}
	return result, err
}

// isIntact reports whether the artifact and the archives of a publication are still there.
func (r *run) isIntact(ctx context.Context, p publication) bool {
	return r.Storage.ArtifactExist(p.artifact) && r.fillStore(ctx, "", p.Stored) == nil
}

func (r *run) lastPublication() publication {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.published[client.ObjectKeyFromObject(r.object)]
}

func (r *run) remember(p publication) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.published[client.ObjectKeyFromObject(r.object)] = p
}

// forget cleans up after an object that is deleted, or another shard's. With no finalizer, deleting one never waits.
// Kubernetes removes the ExternalArtifact, and a Kustomization that has lost its source prunes nothing.
func (r *Reconciler) forget(ctx context.Context, key types.NamespacedName) error {
	r.mu.Lock()
	delete(r.published, key)
	r.mu.Unlock()
	gone := &v1alpha1.FissionArtifact{}
	gone.Namespace, gone.Name, gone.DeletionTimestamp = key.Namespace, key.Name, new(metav1.Now())
	r.Metrics.RecordDuration(ctx, gone, time.Now()) // which removes its series
	_, err := r.Storage.RemoveAll(r.Storage.NewArtifactFor(sourcev1.ExternalArtifactKind, gone, "", "*"))
	return err
}
