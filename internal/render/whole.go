package render

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/config"
	"github.com/fission-krm/fission-krm/internal/diag"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/pipeline/settings"
	"github.com/fission-krm/fission-krm/internal/preview"
	"github.com/fission-krm/fission-krm/internal/text"
)

// These steps need the whole build, since no generator sees what a kustomization adds, or does after it.

// relinkWeights follows a namePrefix or nameSuffix into the keys of a canary's weights, which kustomize cannot do.
func (r *Result) relinkWeights() {
	type id struct{ namespace, name string }
	functions := map[id]bool{}
	for _, o := range r.Objects {
		if o.Kind() == fission.Function {
			functions[id{o.Namespace(), o.Name()}] = true
		}
	}
	for _, o := range r.Objects {
		if o.Annotation(fission.AnnotationCanary) == "" {
			continue
		}
		prefix, suffix := o.Affixes()
		suffix = strings.TrimPrefix(suffix, o.Annotation(fission.AnnotationSuffix))
		for _, link := range o.Links() {
			if link.To == fission.Function && functions[id{o.Namespace(), prefix + link.Name() + suffix}] {
				link.Rename(prefix + link.Name() + suffix)
			}
		}
	}
}

// setImages gives each image to the Environment of that name, or else to the container function.
func (r *Result) setImages(images map[string]string) {
	var names []string
	for _, g := range r.Generators { // those that are not emitted count too
		for _, env := range g.Config.Spec.Environments {
			if env.External || g.Preview() != "" {
				names = append(names, env.Name)
			}
		}
	}
	for _, o := range r.Objects {
		if o.Kind() != fission.Environment {
			continue
		}
		if names = append(names, o.LogicalName()); images[o.LogicalName()] != "" {
			settings.SetImage(o, images[o.LogicalName()])
		}
	}
	environments := slices.Clone(names)
	for _, o := range r.Objects {
		if o.Kind() != fission.Function || o.Executor() != fission.Container {
			continue
		}
		name := o.LogicalName()
		if names = append(names, name); images[name] != "" && !slices.Contains(environments, name) {
			settings.SetContainerImage(o, images[name])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(images)) {
		if !slices.Contains(names, name) {
			r.Diagnostics.Errorf(diag.Position{}, "an image is given for %q, which is no Environment or container "+
				"function here; %s", name, text.Suggest(name, names))
		}
	}
}

// Preview returns the name of the preview that was rendered, if it was one.
func (r *Result) Preview() string {
	name := r.opts.Preview
	for _, g := range r.Generators {
		name = cmp.Or(name, g.Preview())
	}
	return name
}

// finishPreview does to a kustomization's own resources what the generators have done to theirs.
func (r *Result) finishPreview() {
	p := preview.Preview{Name: r.Preview()}
	if p.Name == "" {
		return
	}
	if len(r.Generators) == 0 {
		r.Diagnostics.Errorf(diag.Position{}, "a preview needs a config to own it; list one under `transformers:`")
		return
	}
	p.Generator = r.Generators[0].Config.Metadata.Name
	r.Objects = slices.DeleteFunc(r.Objects, func(o fission.Object) bool {
		if o.Kind() == fission.Environment && preview.IsShared(o) && r.opts.Images[o.LogicalName()] != "" {
			r.Diagnostics.Errorf(diag.Position{}, "an image is given for %s, which the preview shares with its "+
				"overlay; list it in the config with `external: true`, so that the functions can run on a copy", o)
		}
		isOff := o.Annotation(preview.Annotation) == "" && preview.IsOffByDefault(o)
		return !config.Is(o.Node) && (preview.IsShared(o) || isOff) // finish reports a config
	})
	r.Diagnostics.Add(p.Make(r.Objects)...)
}
