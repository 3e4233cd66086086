package kustomize

import (
	"maps"
	"slices"

	"sigs.k8s.io/kustomize/api/krusty"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// A patch that selects a kind makes every object of that kind go through kustomize, whose time grows with the square
// of their number. But it treats each apart from the others. So they go through in batches, one build for each.

// batchSize is about the number of objects at which kustomize's square outweighs its fixed cost for each build.
const batchSize = 100

// batches divides a generator's objects. Each batch holds all that its objects refer to, and all that
// the build knows by name, so those are in several.
func (b *build) batches(objects []fission.Object) (batches [][]fission.Object) {
	selected := 0
	for _, o := range objects {
		if b.reach.selects(o) {
			selected++
		}
	}
	if selected <= batchSize/2 {
		return [][]fission.Object{objects}
	}
	index, common := byName(objects), map[fission.Object]bool{}
	for _, o := range objects {
		if refersOutside(o, index) {
			return [][]fission.Object{objects}
		}
		if b.reach.knows(o) {
			markWithTargets(o, index, common)
		}
	}
	size, isTaken := max(batchSize, len(common)+b.reach.handWritten), map[fission.Object]bool{}
	batch := map[fission.Object]bool{}
	for i, o := range slices.Backward(objects) { // what refers to an object comes after it
		if !isTaken[o] {
			markWithTargets(o, index, batch)
		}
		if len(batch) >= size || i == 0 && len(batch) > 0 {
			batches = append(batches, slices.DeleteFunc(slices.Clone(objects), func(o fission.Object) bool {
				return !batch[o] && !common[o]
			}))
			maps.Copy(isTaken, batch)
			clear(batch)
		}
	}
	return batches
}

// refersOutside reports whether an object may need a Package or Function of another generator to be in its build.
func refersOutside(o fission.Object, index map[fission.ID]fission.Object) bool {
	return slices.ContainsFunc(o.Links(), func(link fission.Link) bool {
		_, isHere := index[o.Target(link).InAnyNamespace()]
		return !isHere && (link.To == fission.Package || link.To == fission.Function)
	})
}

// markWithTargets marks an object, and all in the index that it leads to.
func markWithTargets(o fission.Object, index map[fission.ID]fission.Object, marked map[fission.Object]bool) {
	marked[o] = true
	for _, link := range o.Links() {
		target, isHere := index[o.Target(link).InAnyNamespace()]
		if isHere && !marked[target] {
			markWithTargets(target, index, marked)
		}
	}
}

// runInBatches builds the top kustomization once for each batch. It reports false if that cannot stand for one build
// of everything: if kustomize fails, or if two objects end up with one name.
func (b *build) runInBatches() (all []fission.Object, ok bool) {
	rounds := 0
	for _, out := range b.outputs {
		rounds = max(rounds, len(out.batches))
	}
	seen := map[fission.ID]fission.Object{}
	for round := range rounds {
		for i, out := range b.outputs {
			if b.showBatch(i, out.batches[min(round, len(out.batches)-1)]) != nil {
				return nil, false
			}
		}
		built, err := b.run(b.Root.Base(), krusty.ReorderOptionUnspecified)
		if err != nil {
			return nil, false
		}
		built, ok = b.rejoin(built)
		if !ok {
			return nil, false
		}
		var more []fission.Object
		for _, o := range built {
			first, isKnown := seen[o.ID()]
			switch {
			case round == 0, !isKnown && o.APIVersion() == fission.APIVersion:
				seen[o.ID()], more = o, append(more, o)
			case !isKnown || node.Canonical(first.Node) != node.Canonical(o.Node):
				return nil, false
			}
		}
		// In kustomize's order, Fission's objects are adjacent.
		at := max(0, slices.IndexFunc(all, func(o fission.Object) bool { return o.APIVersion() == fission.APIVersion }))
		all = slices.Insert(all, at, more...)
	}
	sortFissionObjects(all)
	return all, true
}
