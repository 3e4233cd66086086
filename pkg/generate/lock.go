package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/kustomization"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/text"
	"github.com/fission-krm/fission-krm/pkg/config"
	"github.com/fission-krm/fission-krm/pkg/fission"
	"github.com/fission-krm/fission-krm/pkg/source"
)

// unlock adds the objects of the overlay's lock. It reads no source.
func (r *run) unlock() {
	lock, at := r.lock, r.overlay.Lock.Position()
	if lock == nil {
		var err error
		lock, err = config.LoadLock(r.Root, r.overlay.Lock.Abs(r.Root))
		if errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("%s does not exist; write it with `fission-krm promote --from OVERLAY --to %s`", r.Root.Display(r.overlay.Lock.Abs(r.Root)), r.overlayName())
		}
		if err == nil && !slices.Contains(r.family(), lock.Spec.Generator) {
			err = fmt.Errorf("%s is the lock of the generator %q; name this one's own, or if it was renamed, change spec.generator in the lock", r.overlay.Lock.Text, lock.Spec.Generator)
		}
		if r.problems.AddError(at, err); err != nil {
			r.incomplete = true
			return
		}
	}
	for _, field := range []string{"delivery", "specs"} {
		if r.overlay.Has(field) {
			r.problems.Warnf(r.overlay.Field(field).Position(), "has no effect beside lock, which holds the archives of the overlay that it was promoted from; set it there")
		}
	}
	for _, item := range lock.Spec.Items {
		written := fission.Object{Node: item.Object.Node}
		if !written.IsFission() || !node.IsMap(written.Spec()) {
			r.problems.Errorf(item.Object.Position(), "is not a Fission object; restore the lock from Git, or promote again")
			continue
		}
		o := r.declareWritten(written, item.Object.Position())
		o.naming, o.variables, o.varsAt, o.overlaid = cmp.Or(item.Naming, config.Stable), toVariables(item.Env), o.at, item.Overlaid
	}
}

// declaredNames returns the names that the working tree gives objects of a kind, in any overlay. It may list source directories.
func (r *run) declaredNames(kind fission.Kind) (names []string) {
	for _, overlay := range r.Config.Spec.Overlays {
		if overlay.Specs == nil && overlay.Location != r.overlay.Location {
			continue
		}
		tree := &run{Generator: r.Generator, overlay: overlay, version: r.version}
		tree.expand()
		for _, o := range tree.ofKind(kind) {
			names = append(names, o.logical)
		}
	}
	return names
}

// hasKey reports whether an overlay has settings under an object's exact name.
func hasKey(overlay config.Overlay, o *object) bool {
	_, isFunction := overlay.Functions[o.logical]
	_, isEnvironment := overlay.Environments[o.logical]
	return isFunction && o.kind == fission.Function || isEnvironment && o.kind == fission.Environment
}

// reconcileWithLock reports how the overlay's keys and the lock have drifted apart, and looks at the
// working tree only if they have. It returns those of the unused patches that match nothing there either.
func (r *run) reconcileWithLock(kind fission.Kind, unused []patch) []patch {
	declared := sync.OnceValue(func() []string { return r.declaredNames(kind) })
	unused = slices.DeleteFunc(unused, func(p patch) bool {
		isWaiting := slices.ContainsFunc(declared(), p.matches)
		if isWaiting {
			r.problems.Warnf(p.at.Position(), "%q is not in the lock yet, so this takes effect with the next promote; if it has been renamed, keep these settings under the old name too until then", p.key)
		}
		return isWaiting
	})
	for _, o := range r.ofKind(kind) {
		if o.overlaid && !hasKey(r.overlay, o) && !slices.Contains(declared(), o.logical) {
			r.problems.Errorf(r.overlay.Position(), "%s is no longer declared, but is deployed until the next promote, and would lose this overlay's settings; keep them under %q until then", o, o.logical)
		}
	}
	return unused
}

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
		item := node.Map(node.F("object", node.Sorted(o.Node)))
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
