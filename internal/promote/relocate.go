package promote

import (
	"slices"

	"github.com/fission-krm/fission-krm/internal/config"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/pipeline"
	"github.com/fission-krm/fission-krm/internal/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/pipeline/pack"
)

// Copy is an archive that must be put in another place before a lock that names the place is used.
type Copy struct {
	From fission.Remote
	// To has an Archive if that was built from the working tree.
	To model.Package
}

// relocate points the remote archives of a release at the places that a generator's overlay has for them.
func relocate(g *pipeline.Generator, release *model.Set) (copies []Copy) {
	overlay := g.Overlay()
	for _, pkg := range release.OfKind(fission.Package) {
		from, isRemote := pkg.Remote()
		if !overlay.Has("delivery") || !isRemote || !pack.IsOurs(pkg) {
			continue
		}
		to, hasPlace := pack.Relocate(pkg, g.Deliveries(overlay).For(ownDelivery(g, pkg.Logical)), g.Root)
		if !hasPlace {
			release.Problems.Errorf(overlay.Field("delivery").Position(), "%s would stay at %s, since promote cannot "+
				"turn a zip into an image, or an image into a zip; give this overlay a place of the same kind",
				pkg, from)
		}
		if !hasPlace || to.Reference == from.URL+from.Image {
			continue
		}
		i := slices.IndexFunc(release.Packages, func(p model.Package) bool {
			return p.Reference == from.URL+from.Image
		})
		if i >= 0 {
			to.Archive = release.Packages[i].Archive
		}
		copies = append(copies, Copy{from, to})
	}
	return copies
}

// ownDelivery returns what the config's entry for a Package says, which outranks an overlay.
func ownDelivery(g *pipeline.Generator, name string) config.Delivery {
	for _, pkg := range g.Config.Spec.Packages {
		if pkg.Name == name {
			return pkg.Delivery
		}
	}
	for _, fn := range g.Config.Spec.Functions {
		if fn.Name == name {
			return fn.Delivery
		}
	}
	return config.Delivery{}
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
