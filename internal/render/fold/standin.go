package fold

import (
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// kustomize renames and patches only whole objects. So where it may come after us unseen, each object in a rollout
// leaves a stand-in of its kind and name, as local config, which no output has.
//
// A prefix renames the stand-in, and fission.KustomizeConfig carries that into the rollout. A patch that selects it
// fails on its spec, where it would have matched nothing in silence. A patch with no target finds nothing of this
// version, and fails too.

const standInVersion = fission.Group + "/" + fission.StandInVersion

const standInAdvice = "this is inside a FissionRollout; patch that, or make the change before it goes there"

// IsStandIn reports whether StandIns has made an object.
func IsStandIn(o fission.Object) bool { return o.APIVersion() == standInVersion }

// StandIns returns one for each object that only a rollout among some objects has, unless it is among them already.
func StandIns(objects []fission.Object) (standIns []fission.Object, _ error) {
	isThere := map[fission.ID]bool{}
	for _, o := range objects {
		isThere[o.ID()] = true
	}
	all, err := Unfold(objects)
	for _, held := range all {
		if !isThere[held.ID()] {
			standIns = append(standIns, standInFor(held))
		}
	}
	return standIns, err
}

func standInFor(held fission.Object) fission.Object {
	o := fission.New(standInVersion, string(held.Kind()), held.Namespace(), held.Name(),
		node.List(node.Map(node.S("standIn", standInAdvice))))
	for key, value := range node.Entries(held.Node, "metadata", "labels") {
		o.SetLabel(key.Value, value.Value)
	}
	o.SetAnnotation(kustomization.LocalConfig, "true")
	if held.Kind() == fission.Function && held.Name() != held.LogicalName() { // which is what a patch would call it
		kustomization.AddPreviousID(o, held.LogicalName(), held.Namespace())
	}
	return o
}
