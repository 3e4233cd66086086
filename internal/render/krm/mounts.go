package krm

import (
	"cmp"
	"context"
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/render/mountscan"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// checkMountPaths fails if kustomize is going to move a Secret or ConfigMap away from the path that code reads it at.
func (l level) checkMountPaths(ctx context.Context, result *pipeline.Result) error {
	objects := fission.View(result.Objects)
	all, err := mountscan.All(ctx, objects, model.Blobs(result.Packages))
	if len(all) == 0 {
		return err
	}
	var kustomizations []*node.Node // the highest first
	for _, dir := range append(l.above(), l.dir) {
		kustomizations = append(kustomizations, kustomization.Read(l.build, dir))
	}
	var problems diag.List
	for _, m := range all {
		var namespace string
		for _, k := range kustomizations {
			namespace = cmp.Or(namespace, node.Text(k, "namespace"))
		}
		problems.AddError(diag.Position{}, m.CheckNamespace(cmp.Or(namespace, m.Function.Namespace())))
		old, isRead := m.PathTo(m.Name())
		isRenamed := kustomization.RenamesGenerated(kustomizations, m.To, m.Name()) ||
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
