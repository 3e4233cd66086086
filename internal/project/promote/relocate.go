package promote

import (
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/pack"
	"github.com/fission-krm/fission-krm/internal/render/storeurl"
)

// relocate points the remote archives of a release at the places that the target overlay has for them. A store has the
// same address in every cluster.
func relocate(from, to *pipeline.Generator, release *model.Set, objects []*model.Object) (copies []model.Copy) {
	overlay := to.Overlay()
	for _, pkg := range objects {
		remote, isRemote := pkg.Remote()
		if pkg.Kind() != fission.Package || !isRemote || !pack.IsOurs(pkg) {
			continue
		}
		place, hasPlace := model.Package{Name: pkg.Logical, Delivery: config.Store, Reference: remote.URL}, true
		if overlay.Has("delivery") {
			place, hasPlace = pack.Relocate(pkg, to.Deliveries(overlay).For(codeOf(to, pkg.Logical).Delivery), to.Root)
		}
		_, _, isStored := storeurl.Parse(remote.URL)
		isInOtherStore := isStored && from.Overlay().Context != overlay.Context
		if !hasPlace {
			release.Problems.Errorf(overlay.Field("delivery").Position(), "%s would stay at %s, since promote cannot "+
				"turn a zip into an image, or an image into a zip; give this overlay a place of the same kind",
				pkg, remote)
		}
		hasMoved := overlay.Has("delivery") && place.Reference != remote.URL+remote.Image
		if !hasPlace || !hasMoved && !isInOtherStore {
			continue
		}
		i := slices.IndexFunc(release.Packages, func(p model.Package) bool {
			return p.Reference == remote.URL+remote.Image
		})
		if i >= 0 {
			place.Archive = release.Packages[i].Archive
		}
		if hasMoved || i < 0 { // what is made from the working tree is published in the target's cluster anyway
			copies = append(copies, model.Copy{From: remote, To: place})
		}
	}
	return copies
}

// codeOf returns the config's entry for a Package. Its delivery outranks an overlay's.
func codeOf(g *pipeline.Generator, name string) config.Code {
	for _, pkg := range g.Config.Spec.Packages {
		if pkg.Name == name {
			return pkg.Code
		}
	}
	for _, fn := range g.Config.Spec.Functions {
		if fn.Name == name {
			return fn.Code
		}
	}
	return config.Code{}
}

// references returns where the remote archives of some objects are.
func references(objects []*model.Object) map[string]bool {
	all := map[string]bool{}
	for _, o := range objects {
		remote, isRemote := o.Remote()
		if isRemote && o.Kind() == fission.Package {
			all[remote.URL+remote.Image] = true
		}
	}
	return all
}
