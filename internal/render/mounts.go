package render

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/diag"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/mounts"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/pipeline/model"
)

// keepMountPaths makes sure that code still finds the Secrets and ConfigMaps that it names by their paths.
func (r *Result) keepMountPaths(ctx context.Context) error {
	all, err := mounts.All(ctx, r.Objects, model.Blobs(r.Packages))
	for _, m := range all {
		r.Diagnostics.AddError(diag.Position{}, m.CheckNamespace(cmp.Or(m.Function.Namespace(), r.opts.HostNamespace)))
		if r.kustomized {
			r.keepMountPath(m)
		}
	}
	return err
}

func (r *Result) keepMountPath(m mounts.Mount) {
	isMounted := func(name string) bool {
		return slices.ContainsFunc(mounts.LinksOf(m.Function), func(link fission.Link) bool {
			return link.To == m.To && link.Name() == name
		})
	}
	original, isOurs := r.find(m.To, m.Function.Namespace(), m.Name())
	if !isOurs || r.declaredMounts[m.Name()] {
		return
	}
	unhashed, _ := fission.CutKustomizeHash(m.Name())
	for _, name := range slices.Sorted(maps.Keys(r.declaredMounts)) {
		old, isRead := m.PathTo(name)
		if isRead && !r.declaredMounts[unhashed] && strings.Contains(unhashed, name) && !isMounted(name) &&
			!isMounted(unhashed) {
			// A copy under the old name would be shared by all that the prefix is there to keep apart.
			r.Diagnostics.AddError(diag.Position{}, m.Moved(old, "take it out of reach of namePrefix and nameSuffix"))
			return
		}
	}
	_, isRead := m.PathTo(unhashed)
	mayBeRead := !m.IsCodeAtHand && r.declaredMounts[unhashed]
	if (isRead || mayBeRead) && !isMounted(unhashed) {
		r.mountCopy(m, original, unhashed)
	}
}

// mountCopy mounts a copy of an object under the name that it had before kustomize hashed it. The original stays
// mounted too, so that new data still changes the Function.
func (r *Result) mountCopy(m mounts.Mount, original fission.Object, name string) {
	if _, exists := r.find(m.To, original.Namespace(), name); !exists {
		copied := fission.Object{Node: node.Clone(original.Node)}
		node.SetText(copied.Node, name, "metadata", "name")
		node.Delete(copied.Node, "immutable")
		r.Objects = slices.Insert(r.Objects, slices.Index(r.Objects, original), copied)
	}
	field := strings.ToLower(string(m.To)) + "s"
	list := slices.Clone(node.Items(m.Function.Spec(), field))
	i := slices.IndexFunc(list, func(ref *node.Node) bool { return node.Text(ref, "name") == m.Name() })
	ref := node.Clone(list[i])
	node.SetText(ref, name, "name")
	node.Set(m.Function.Spec(), node.List(slices.Insert(list, i, ref)...), field)
}

func (r *Result) find(kind fission.Kind, namespace, name string) (fission.Object, bool) {
	i := slices.IndexFunc(r.Objects, func(o fission.Object) bool {
		return o.Name() == name && o.Kind() == kind && cmp.Or(o.Namespace(), "default") == cmp.Or(namespace, "default")
	})
	if i < 0 {
		return fission.Object{}, false
	}
	return r.Objects[i], true
}
