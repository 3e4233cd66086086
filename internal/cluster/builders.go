package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/builderstamp"
)

const (
	// builderDelay is how long Fission may take to replace a builder after a change to the Environment's spec.
	builderDelay = 3 * time.Second
	// labelBuilderVersion, on a builder, is the resourceVersion of the Environment that it was made for.
	labelBuilderVersion = "envResourceVersion"
)

// builderWatch is what a rollout remembers about the builder of one Environment.
type builderWatch struct {
	sync.Mutex
	checked time.Time
	// handled is the resourceVersion that this rollout has already restarted the builder for, or warned of.
	handled string
}

// checkBuilder makes sure that builds on an Environment can start. It fails if the builder's image cannot be
// pulled, and restarts a builder that a write to the Environment's metadata has cut off: see builderstamp.
func (r *rollout) checkBuilder(ctx context.Context, id fission.ID) error {
	watch := r.builders[id]
	if watch == nil || !watch.TryLock() {
		return nil
	}
	defer watch.Unlock()
	if time.Since(watch.checked) < time.Second {
		return nil
	}
	defer func() { watch.checked = time.Now() }()
	var env *live
	err := poll(ctx, builderDelay, func() (_ bool, err error) {
		if env, err = r.get(ctx, id); err != nil {
			return false, err
		}
		return env.resourceVersion == watch.handled || !r.isCutOffFromBuilder(ctx, env), nil
	})
	switch {
	case err == nil:
		return r.checkBuilderImage(ctx, env)
	case !errors.Is(err, errTimeout):
		return ctx.Err() // the wait for builds reports what lasts
	case r.desired[id] == nil:
		watch.handled = env.resourceVersion
		r.warnf("%s cannot build, since its labels or annotations have changed after Fission made its builder. "+
			"It is not in this project, so it is left as it is; to repair it, run: "+
			"%s", id, r.installations.repairCommand(id))
		return nil
	case r.isBuilding(ctx, id):
		return nil // a restart would fail that build for good
	}
	restarted, err := r.restartBuilder(ctx, env, nil)
	if err != nil || restarted == nil {
		return err
	}
	watch.handled = restarted.GetResourceVersion()
	r.report(Event{
		id, Configured, "its builder is restarted, since a change of labels or annotations had stopped builds",
	})
	return nil
}

func (all installations) repairCommand(env fission.ID) string {
	namespace := cmp.Or(all.serving(env.Namespace).namespace, "fission")
	return "kubectl delete pod -n " + namespace + " -l svc=buildermgr"
}

func builderSelector(env *live) string { return "owner=buildermgr,envName=" + env.Name() }

// isCutOffFromBuilder reports whether the Environment has a builder, but only for an earlier resourceVersion.
func (r *rollout) isCutOffFromBuilder(ctx context.Context, env *live) bool {
	builders, err := listAs[metav1.PartialObjectMetadata](ctx, r.Client, "apps/v1", "Deployment",
		r.installations.builderNamespace(env.Namespace()), builderSelector(env))
	return err == nil && builderstamp.HasBuilder(env.Object) && len(builders) > 0 &&
		!slices.ContainsFunc(builders, func(builder metav1.PartialObjectMetadata) bool {
			return builder.Labels[labelBuilderVersion] == env.resourceVersion
		})
}

func (r *rollout) isBuilding(ctx context.Context, env fission.ID) bool {
	packages, err := r.read(ctx, []string{env.Namespace}, fission.Package)
	return err != nil || slices.ContainsFunc(packages, func(pkg *live) bool {
		return pkg.buildStatus() == "running" && environmentOf(pkg.Object) == env
	})
}

// metadataPatch is a JSON merge patch of an object's annotations and, for an Environment, its builder.
type metadataPatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec *yaml.RNode `json:"spec,omitempty"`
}

// restartBuilder renews an Environment's stamp, and changes annotations in the same write.
// It returns nil if the Environment has changed since it was read.
func (c *Client) restartBuilder(
	ctx context.Context, env *live, annotations map[string]*string,
) (*unstructured.Unstructured, error) {
	builderstamp.Renew(env.Object)
	patch := metadataPatch{Spec: yaml.NewRNode(env.Spec())}
	patch.Metadata.ResourceVersion, patch.Metadata.Annotations = env.resourceVersion, annotations
	return c.patch(ctx, env, patch)
}

// patch returns nil if the object is gone, or is not at the resourceVersion that the patch names.
func (c *Client) patch(ctx context.Context, l *live, patch metadataPatch) (*unstructured.Unstructured, error) {
	resource, _, err := c.resource(ctx, l.APIVersion(), string(l.Kind()), l.Namespace())
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	options := metav1.PatchOptions{FieldManager: fieldManager}
	patched, err := resource.Patch(ctx, l.Name(), types.MergePatchType, body, options)
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return nil, fmt.Errorf("%s: %w", l.id(), err)
	}
	return patched, nil
}
