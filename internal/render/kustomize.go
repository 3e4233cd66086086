package render

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/render/krm"
	"github.com/fission-krm/fission-krm/internal/render/kustomize"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

func (r *Result) kustomize(ctx context.Context, root *source.Root, opts pipeline.Options) (err error) {
	hasCanary := false
	r.Objects, err = kustomize.Build(ctx, kustomize.Options{
		Root: root, Namespace: opts.Namespace, HostNamespace: opts.HostNamespace,
		EnableHelm: r.opts.EnableHelm, EnableRemote: r.opts.EnableRemote,
		OnRolloutTransformer: func() { r.finisher.HasRolloutTransformer = true },
		NeedsNamespaces:      func() bool { return r.finisher.ChosenDeployer() == deployer.Flux },
		RunConfig: func(dir string, doc *node.Node, items []fission.Object) ([]fission.Object, error) {
			g, err := krm.OpenInKustomization(root.Fork(), dir, doc)
			if err != nil {
				return nil, err
			}
			r.configure(g, opts)
			result, err := krm.Kustomize(ctx, g, fission.RNodes(items))
			if err != nil {
				return nil, err
			}
			r.collect(g, result)
			if opts.HostNamespace != "" {
				clearNamespaces(result.InHostNamespace)
			}
			objects := fission.View(result.Objects)
			hasCanary = hasCanary || slices.ContainsFunc(objects, func(o fission.Object) bool {
				return o.Annotation(fission.AnnotationCanary) != ""
			})
			return objects, nil
		},
	})
	_, isOurs := errors.AsType[diag.List](err)
	if err != nil && !isOurs {
		err = cmp.Or(r.finisher.Validate(ctx).Err(), err) // our words say more than kustomize's
	}
	if err != nil && !isOurs && hasCanary {
		err = errors.Join(err, errors.New("during a canary, two Functions answer to one name; give a patch on that "+
			"name a `target`, and for a hand-written trigger, list a config with `spec: {}` under `transformers:`"))
	}
	// The component that the hint asks for is built in.
	r.Diagnostics = slices.DeleteFunc(r.Diagnostics, func(d diag.Diagnostic) bool { return d.Kind == diag.NoTrigger })
	return err
}

// clearNamespaces takes the host's namespace off objects until the build ends, so that a patch that
// names none finds them.
func clearNamespaces(objects []fission.Object) {
	for _, o := range objects {
		own := o.Namespace()
		o.SetNamespace("", func(nested string) bool { return nested == own })
		node.Delete(o.Node, "metadata", "namespace")
		if o.Annotation(kustomization.PreviousNamespaces) != "" {
			o.SetAnnotation(kustomization.PreviousNamespaces, "default")
		}
	}
}

// withRolloutsInOrder moves the FissionRollouts to where kustomize's own order has them: just before Fission's kinds.
func withRolloutsInOrder(objects []fission.Object) []fission.Object {
	isRollout := func(o fission.Object) bool { return o.Kind() == fission.Rollout }
	rollouts := slices.DeleteFunc(slices.Clone(objects), func(o fission.Object) bool { return !isRollout(o) })
	slices.SortStableFunc(rollouts, func(a, b fission.Object) int {
		return cmp.Compare(a.Namespace()+"|"+a.Name(), b.Namespace()+"|"+b.Name())
	})
	objects = slices.DeleteFunc(objects, isRollout)
	at := slices.IndexFunc(objects, fission.Object.IsFission)
	if at < 0 {
		at = len(objects)
	}
	return slices.Insert(objects, at, rollouts...)
}
