package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/leaf/node"
	"github.com/fission-krm/fission-krm/internal/leaf/text"
	"github.com/fission-krm/fission-krm/internal/rules/kustomization"
	"github.com/fission-krm/fission-krm/pkg/config"
	"github.com/fission-krm/fission-krm/pkg/fission"
	"github.com/fission-krm/fission-krm/pkg/source"
)

// Promotion is a new lock, not yet written.
type Promotion struct {
	// Path is absolute.
	Path    string
	Content []byte
	// Result is what the target overlay gives with this lock. Its Packages are those built for it.
	*Result
}

// Promote returns the lock that moves the release of one overlay to another:
// the first one's own lock if it has one, and otherwise the working tree.
func (g *Generator) Promote(ctx context.Context, from, to string) (*Promotion, error) {
	if from == to {
		return nil, errors.New("an overlay cannot be promoted to itself; name two")
	}
	target := &Generator{Config: g.Config, Root: g.Root, Options: Options{Overlay: to}}
	if _, err := target.start(); err != nil {
		return nil, err
	}
	if target.Overlay().Lock.Text == "" {
		return nil, fmt.Errorf("the overlay %s has no lock to write; give it `lock: %[1]s.lock.yaml`", to)
	}
	r, err := (&Generator{Config: g.Config, Root: g.Root, Options: Options{Overlay: from}}).start()
	if err != nil {
		return nil, err
	}
	r.declare()
	packages := r.pack(ctx)
	if err := cmp.Or(ctx.Err(), r.problems.Err()); err != nil {
		return nil, err
	}
	p := &Promotion{Path: target.Overlay().Lock.Abs(g.Root)}
	if p.Content, err = r.encodeLock(to); err != nil {
		return nil, err
	}
	// What is tried is what will be read back, so a lock that the overlay cannot use is never written.
	if target.lock, err = config.ParseLock(p.Content, g.Root.Display(p.Path)); err != nil {
		return nil, err
	}
	if p.Result, err = target.Run(ctx, nil); err != nil {
		return nil, err
	}
	p.Packages = packages
	for _, at := range r.envFiles {
		r.problems.Warnf(at, "the lock holds this file's values, and is made to be committed; if any is secret, move it to a Secret")
	}
	p.Diagnostics.Add(r.problems...)
	return p, nil
}

func (r *run) encodeLock(name string) ([]byte, error) {
	items := node.List()
	for _, o := range r.all {
		if o.Namespace() == "" && r.overlay.Lock.Text == "" { // the host's is left open
			o.SetNamespace(cmp.Or(r.Config.Spec.Namespace, r.Config.Metadata.Namespace), nil)
		}
		o.SetAnnotation(fission.AnnotationGenerator, "")
		o.SetAnnotation(fission.AnnotationName, "")
		item := node.Map(node.F("object", node.Sorted(o.Node)), node.Optional("checksum", literalChecksum(o.Object)))
		if o.kind == fission.Function {
			node.Set(item, node.String(string(o.naming)), "naming")
		}
		if hasKey(r.Config.Spec.Overlays[name], o) {
			node.Set(item, node.Bool(true), "overlaid")
		}
		for _, variable := range slices.Sorted(maps.Keys(o.variables)) {
			v := o.variables[variable]
			node.Set(item, cmp.Or(node.Get(v, "value"), node.Get(v, "valueFrom"), &node.Node{Kind: yaml.ScalarNode, Tag: yaml.NodeTagNull, Value: "null"}), "env", variable)
		}
		items.Content = append(items.Content, item)
	}
	content, err := node.Encode(node.Map(
		node.S("apiVersion", config.APIVersion), node.S("kind", config.LockKind),
		node.F("metadata", node.Map(node.S("name", r.Config.Metadata.Name+"-"+text.Label(name)), node.F("annotations", node.Map(node.S(kustomization.LocalConfig, "true"))))),
		node.F("spec", node.Map(node.S("generator", cmp.Or(r.family()...)), node.F("items", items))),
	))
	if len(content) > source.MaxTextSize-len(lockHeader) {
		return nil, fmt.Errorf("the lock would be over %s; deliver archives by URL", text.Size(source.MaxTextSize))
	}
	return append([]byte(lockHeader), content...), err
}

const lockHeader = source.GeneratedHeader + " Change it with `fission-krm promote`, and roll back with `git revert`.\n"
