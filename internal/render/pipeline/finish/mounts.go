package finish

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/mounts"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/render/mountscan"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// KeepMountPaths makes sure that code still finds the Secrets and ConfigMaps that it names by their paths.
type KeepMountPaths struct {
	Packages []model.Package
	// IsForEngine means that the engine runs the Functions, each on its own copy of an Environment.
	IsForEngine bool
}

// Apply implements model.Step.
func (k KeepMountPaths) Apply(ctx context.Context, s *model.Set) error {
	r := mounting{Set: s, isForEngine: k.IsForEngine, declaredMounts: map[string]bool{}}
	for _, fn := range s.OfKind(fission.Function) {
		if fn.AsGenerated == nil {
			continue
		}
		for _, link := range mounts.LinksOf(fn.AsGenerated.Object) {
			r.declaredMounts[link.Name()] = true
		}
	}
	all, err := mountscan.All(ctx, s.Output(), model.Blobs(k.Packages))
	for _, m := range all {
		s.Problems.AddError(diag.Position{}, m.CheckNamespace(m.Function.Namespace()))
		r.keepMountPath(m)
	}
	return err
}

type mounting struct {
	*model.Set
	isForEngine bool
	// declaredMounts has the names under which generated Functions mount something, before kustomize changes them.
	declaredMounts map[string]bool
}

func (r mounting) keepMountPath(m mounts.Mount) {
	isMounted := func(name string) bool {
		return slices.ContainsFunc(mounts.LinksOf(m.Function), func(link fission.Link) bool {
			return link.To == m.To && link.Name() == name
		})
	}
	original := r.Get(m.Function.Target(m.Link))
	if original == nil || r.declaredMounts[m.Name()] {
		return
	}
	unhashed, _ := fission.CutKustomizeHash(m.Name())
	for _, name := range slices.Sorted(maps.Keys(r.declaredMounts)) {
		old, isRead := m.PathTo(name)
		if isRead && !r.declaredMounts[unhashed] && strings.Contains(unhashed, name) && !isMounted(name) &&
			!isMounted(unhashed) {
			// A copy under the old name would be shared by all that the prefix is there to keep apart.
			r.Problems.AddError(diag.Position{}, m.Moved(old, "take it out of reach of namePrefix and nameSuffix"))
			return
		}
	}
	path, isRead := m.PathTo(unhashed)
	mayBeRead := !m.IsCodeAtHand && r.declaredMounts[unhashed]
	env := r.Get(m.Function.Refers(fission.Environment))
	isCopied := env != nil && env.Annotation(kustomization.LocalConfig) == ""
	switch {
	case !isRead && !mayBeRead, isMounted(unhashed):
	case r.isForEngine && isCopied:
		m.MarkUnhashed()
	case r.isForEngine && isRead: // with a copy, a bad value would reach the release that serves
		r.Problems.AddError(diag.Position{}, m.Moved(path, "only a function on an Environment of its own project "+
			"can keep that, so declare one, give its generator `options: {disableNameSuffixHash: true}`"))
	default:
		r.mountCopy(m, original.Object, unhashed)
	}
}

// mountCopy mounts a copy of an object under the name that it had before kustomize hashed it. The original stays
// mounted too, so that new data still changes the Function.
func (r mounting) mountCopy(m mounts.Mount, original fission.Object, name string) {
	if r.Get(original.ID().WithName(name)) == nil {
		copied := fission.Object{Node: node.Clone(original.Node)}
		node.SetText(copied.Node, name, "metadata", "name")
		node.Delete(copied.Node, "immutable")
		r.Add(&model.Object{Object: copied, Logical: name, Base: name})
	}
	field := strings.ToLower(string(m.To)) + "s"
	list := slices.Clone(node.Items(m.Function.Spec(), field))
	i := slices.IndexFunc(list, func(ref *node.Node) bool { return node.Text(ref, "name") == m.Name() })
	ref := node.Clone(list[i])
	node.SetText(ref, name, "name")
	node.Set(m.Function.Spec(), node.List(slices.Insert(list, i, ref)...), field)
}
