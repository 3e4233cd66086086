package krm

import (
	"cmp"
	"context"
	"slices"

	"github.com/fission-krm/fission-krm/internal/diag"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/mounts"
	"github.com/fission-krm/fission-krm/internal/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/pipeline"
	"github.com/fission-krm/fission-krm/internal/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/source"
)

// checkMountPaths fails if kustomize is going to move a Secret or ConfigMap away from the path that code reads it at.
// It sees the objects, and the kustomization that runs it, but not those that build on that one.
func checkMountPaths(ctx context.Context, root *source.Root, result *pipeline.Result) error {
	objects := fission.View(result.Objects)
	all, err := mounts.All(ctx, objects, model.Blobs(result.Packages))
	if len(all) == 0 {
		return err
	}
	k := kustomization.Read(root.Fork(), root.Base())
	var problems diag.List
	for _, m := range all {
		problems.AddError(diag.Position{}, m.CheckNamespace(cmp.Or(node.Text(k, "namespace"), m.Function.Namespace())))
		old, isRead := m.PathTo(m.Name())
		isRenamed := kustomization.RenamesGenerated(k, m.To, m.Name()) ||
			slices.ContainsFunc(objects, func(o fission.Object) bool {
				wasCalled := slices.Contains(kustomization.List(o, kustomization.PreviousNames), m.Name())
				getsHash := o.Name() == m.Name() && o.Annotation(kustomization.NeedsHash) == "enabled"
				return o.Kind() == m.To && (getsHash || wasCalled && o.Name() != m.Name())
			})
		if isRead && isRenamed {
			problems.AddError(diag.Position{}, m.Moved(old, "give its generator "+
				"`options: {disableNameSuffixHash: true}` and keep it from any namePrefix"))
		}
	}
	return problems.Err()
}
