package expand

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/settings"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// External adds the Environments that someone else deploys. No lock holds them, so they are always as they are today.
type External struct {
	Environments []config.Environment
	Root         *source.Root
}

// Apply implements model.Step.
func (x External) Apply(ctx context.Context, s *model.Set) error {
	for _, env := range x.Environments {
		// A lock from before the Environment was handed over still has it, and a host may have sent the manifest.
		if !env.External || slices.ContainsFunc(s.Named(fission.Environment, env.Name), func(o *model.Object) bool {
			return o.IsInput() || o.Origin == model.FromLock
		}) {
			continue
		}
		manifest := fission.Object{Node: node.Map(node.F("spec", defaultEnvironment()))}
		if env.File.Text != "" {
			var err error
			if manifest, err = x.read(env); err != nil {
				s.Problems.AddError(env.File.Position(), err)
				s.Incomplete = true
				continue
			}
		}
		o := declareEnvironment(settings.Editor{Set: s, Root: x.Root}, env, node.Bare(manifest.Spec()))
		o.External = true
		inheritMetadata(o, manifest, "labels", env.Labels)
		inheritMetadata(o, manifest, "annotations", env.Annotations)
		if err := model.Weigh(ctx, o); err != nil {
			return err
		}
	}
	return nil
}

// inheritMetadata takes what the entry does not set, apart from what says who deploys the manifest.
func inheritMetadata(o *model.Object, manifest fission.Object, section string, own map[string]*string) {
	for key, value := range node.Entries(manifest.Node, "metadata", section) {
		_, isSet := own[key.Value]
		if !isSet && !deployer.IsBookkeeping(key.Value) &&
			!strings.HasPrefix(key.Value, fission.OurGroup+"/") {
			node.SetText(o.Node, value.Value, "metadata", section, key.Value)
		}
	}
}

func (x External) read(env config.Environment) (found fission.Object, _ error) {
	path := env.File.Abs(x.Root)
	data, err := x.Root.ReadFile(path)
	if err != nil {
		return found, err
	}
	docs, err := node.Parse(data)
	if err != nil {
		return found, fmt.Errorf("%s: %w", x.Root.Display(path), err)
	}
	var names []string
	var matching []fission.Object
	for _, doc := range docs {
		o := (fission.Object{Node: doc})
		if o.Kind() == fission.Environment && node.IsMap(o.Spec()) {
			names = append(names, o.Name())
			if o.Name() == env.Name && cmp.Or(env.Namespace, o.Namespace()) == cmp.Or(o.Namespace(), env.Namespace) {
				matching = append(matching, o)
			}
		}
	}
	switch len(matching) {
	case 0:
		return found, fmt.Errorf("%s has no manifest of an Environment %q; %s", x.Root.Display(path), env.Name,
			text.Suggest(env.Name, names))
	case 1:
		return matching[0], nil
	}
	return found, fmt.Errorf("%s has %d Environments called %q; choose one with namespace", x.Root.Display(path),
		len(matching), env.Name)
}
