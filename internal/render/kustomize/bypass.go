package kustomize

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// kustomize's time grows with the square of the number of objects. So those of our objects that
// nothing in the build singles out bypass it. One placeholder goes through in their stead, with the
// names that they refer to, and whatever kustomize does to it is then done to each of them.

const placeholderKind = "FissionKrmPlaceholder"

// output is what one generator gave.
type output struct {
	// path is the file that kustomize finds the objects in, and linksPath the configuration for their placeholders.
	path, linksPath string
	objects         []fission.Object
	batches         [][]fission.Object
	// groups are those of the batch that kustomize is shown now.
	groups []*group
}

// group is the objects of one output and namespace that bypass kustomize.
type group struct {
	placeholder string // its name
	objects     []fission.Object
	byName      map[fission.ID]fission.Object
	// outward lists what they refer to besides each other.
	outward []fission.ID
}

// byName finds objects under every name that kustomize would.
func byName(objects []fission.Object) map[fission.ID]fission.Object {
	index := make(map[fission.ID]fission.Object, 2*len(objects))
	for _, o := range objects {
		for _, name := range append(kustomization.List(o, kustomization.PreviousNames), o.Name()) {
			index[fission.ID{Kind: o.Kind(), Name: name}] = o
		}
	}
	return index
}

// showBatch shows kustomize those of some objects of an output that it must see, and placeholders for the others.
func (b *build) showBatch(output int, objects []fission.Object) error {
	byNamespace := map[string][]fission.Object{}
	for _, o := range objects {
		byNamespace[o.Namespace()] = append(byNamespace[o.Namespace()], o)
	}
	out := b.outputs[output]
	out.groups = nil
	needed, kinds := map[fission.Object]bool{}, map[fission.Kind]bool{}
	var placeholders []fission.Object
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		b.markNeeded(byNamespace[namespace], needed)
		g := &group{placeholder: fmt.Sprintf("fission-krm-placeholder-%d-%d-x", output, len(out.groups))}
		g.objects = slices.DeleteFunc(byNamespace[namespace], func(o fission.Object) bool {
			return needed[o]
		})
		if len(g.objects) == 0 {
			continue
		}
		out.groups, placeholders = append(out.groups, g), append(placeholders, g.newPlaceholder(namespace))
		for _, ref := range g.outward {
			kinds[ref.Kind] = true
		}
	}
	b.view.added[out.linksPath] = linksConfiguration(slices.Sorted(maps.Keys(kinds)))
	passed := slices.DeleteFunc(slices.Clone(objects), func(o fission.Object) bool { return !needed[o] })
	return b.show(out.path, append(passed, placeholders...))
}

// markNeeded marks the objects that kustomize must see: those that it may single out, and what these refer to.
func (b *build) markNeeded(objects []fission.Object, needed map[fission.Object]bool) {
	index := byName(objects)
	for _, o := range objects {
		if b.reach.knows(o) || b.reach.selects(o) || differsFromAPlaceholder(o) {
			markWithTargets(o, index, needed)
		}
	}
}

func (g *group) newPlaceholder(namespace string) fission.Object {
	g.byName = byName(g.objects)
	links, seen := node.List(), map[fission.ID]bool{}
	for _, o := range g.objects {
		for _, link := range o.Links() {
			ref := o.Target(link).InAnyNamespace()
			if g.byName[ref].Node == nil && !seen[ref] {
				g.outward, seen[ref] = append(g.outward, ref), true
				links.Content = append(links.Content, node.Map(node.S(string(ref.Kind), ref.Name)))
			}
		}
	}
	return fission.Object{Node: node.Map(
		node.S("apiVersion", fission.APIVersion), node.S("kind", placeholderKind),
		node.F("metadata", node.Map(node.S("name", g.placeholder), node.Optional("namespace", namespace))),
		node.F("links", links),
	)}
}

func linksConfiguration(kinds []fission.Kind) (configuration []byte) {
	for _, kind := range kinds {
		apiGroup := ""
		if slices.Contains(append(fission.Kinds(), fission.LaterKinds()...), kind) {
			apiGroup = fission.Group
		}
		configuration = fmt.Appendf(configuration, "- {group: %q, version: v1, kind: %s, fieldSpecs: [{kind: %s, "+
			"path: links/%[2]s}]}\n", apiGroup, kind, placeholderKind)
	}
	return append([]byte("nameReference:\n"), configuration...)
}

// bypassNothing shows kustomize all that the generators gave.
func (b *build) bypassNothing() error {
	for _, out := range b.outputs {
		if err := b.show(out.path, out.objects); err != nil {
			return err
		}
	}
	return nil
}

// rejoin replaces the placeholders in kustomize's result. It reports false if two objects share
// a name, since kustomize's choice between them could then have been another.
func (b *build) rejoin(built []fission.Object) (all []fission.Object, ok bool) {
	bypassed := map[fission.Object]bool{}
	for _, o := range built {
		if o.Kind() != placeholderKind {
			all = append(all, o)
			continue
		}
		for _, out := range b.outputs {
			for _, g := range out.groups {
				for _, joined := range g.treatedLike(o) {
					all, bypassed[joined] = append(all, joined), true
				}
			}
		}
	}
	seen := map[fission.ID]fission.Object{}
	for _, o := range all {
		key := o.ID().WithName(o.LogicalName())
		if o.IsEnvironmentCopy() {
			key.Name += "-" + o.Annotation(fission.AnnotationHash)
		}
		other, taken := seen[key]
		if taken && (bypassed[o] || bypassed[other]) {
			return nil, false
		}
		seen[key] = o
	}
	return all, true
}

// treatedLike returns copies of the group's objects, changed as its placeholder was, or nil if it is another's.
func (g *group) treatedLike(placeholder fission.Object) (treated []fission.Object) {
	prefix, suffix, isOurs := strings.Cut(placeholder.Name(), g.placeholder)
	if !isOurs {
		return nil
	}
	renamed := make(map[fission.ID]string, len(g.byName)+len(g.outward))
	for ref, target := range g.byName {
		renamed[ref] = prefix + target.Name() + suffix
	}
	for i, link := range node.Items(placeholder.Node, "links") {
		renamed[g.outward[i]] = node.Text(link, string(g.outward[i].Kind))
	}
	for _, original := range g.objects {
		o := fission.Object{Node: node.Clone(original.Node)}
		for _, link := range o.Links() {
			link.Rename(renamed[o.Target(link).InAnyNamespace()])
		}
		node.SetText(o.Node, prefix+o.Name()+suffix, "metadata", "name")
		if namespace := placeholder.Namespace(); namespace != "" {
			o.Move(namespace)
		}
		for _, key := range kustomization.PreviousID() {
			o.SetAnnotation(key, "")
		}
		for _, section := range []string{"labels", "annotations"} {
			for key, value := range node.Entries(placeholder.Node, "metadata", section) {
				node.SetText(o.Node, value.Value, "metadata", section, key.Value)
			}
		}
		treated = append(treated, o)
	}
	return treated
}

// sortFissionObjects restores kustomize's order, in which those of one API group are adjacent.
func sortFissionObjects(all []fission.Object) {
	var places []int
	var objects []fission.Object
	keys := map[fission.Object]string{}
	for i, o := range all {
		if o.APIVersion() == fission.APIVersion {
			places, objects = append(places, i), append(objects, o)
			keys[o] = string(o.Kind()) + " " + cmp.Or(o.Namespace(), "~X") + "|" + o.Name()
		}
	}
	slices.SortFunc(objects, func(a, b fission.Object) int { return strings.Compare(keys[a], keys[b]) })
	for i, place := range places {
		all[place] = objects[i]
	}
}
