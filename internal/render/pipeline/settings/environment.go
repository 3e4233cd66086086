package settings

import (
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// defaultBuildCommand is what Fission's CLI writes where the user says nothing.
const defaultBuildCommand = "build"

// ChangeEnvironment changes an Environment, for its own entry or for an overlay.
func (e Editor) ChangeEnvironment(o *model.Object, p config.EnvironmentPatch) {
	if p.Image != "" {
		SetImage(o.Object, p.Image)
	}
	if p.Builder != "" {
		replaceImages(o.BuilderContainers(), p.Builder)
		node.SetText(o.Spec(), p.Builder, "builder", "image")
	}
	o.SetVariables(e.ReadVariables(p.Variables, p.Location))
	e.ApplyExtras(o, p.Extras)
	if node.Text(o.Spec(), "builder", "image") != "" && (p.Builder != "" || !o.IsInput()) {
		node.Default(o.Spec(), node.String(defaultBuildCommand), "builder", "command")
	}
	nameContainers(o)
}

// nameContainers adds the name that the CRD requires. An empty one keeps the name that Fission gives.
func nameContainers(env *model.Object) {
	for _, part := range []string{"runtime", "builder"} {
		if container := node.Get(env.Spec(), part, "container"); node.IsMap(container) {
			node.Default(container, node.String(""), "name")
		}
	}
}

// SetImage sets the runtime image of an Environment, wherever the Environment holds it.
func SetImage(env fission.Object, image string) {
	replaceImages(env.RuntimeContainers(kustomization.List(env, kustomization.PreviousNames)...), image)
	node.SetText(env.Node, image, "spec", "runtime", "image")
}

// replaceImages changes the images that would override that of a runtime or builder.
func replaceImages(containers []*node.Node, image string) {
	for _, c := range containers {
		if node.Text(c, "image") != "" {
			node.SetText(c, image, "image")
		}
	}
}
