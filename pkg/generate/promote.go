package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/fission-krm/fission-krm/internal/expand"
	"github.com/fission-krm/fission-krm/internal/leaf/node"
	"github.com/fission-krm/fission-krm/internal/leaf/text"
	"github.com/fission-krm/fission-krm/internal/model"
	"github.com/fission-krm/fission-krm/internal/rules/kustomization"
	"github.com/fission-krm/fission-krm/pkg/config"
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
	target := &Generator{Config: g.Config, Root: g.Root, Options: Options{Overlay: to, Limits: g.Limits}}
	if _, err := target.newSet(); err != nil {
		return nil, err
	}
	if target.Overlay().Lock.Text == "" {
		return nil, fmt.Errorf("the overlay %s has no lock to write; give it `lock: %[1]s.lock.yaml`", to)
	}
	origin := &Generator{Config: g.Config, Root: g.Root, Options: Options{Overlay: from, Limits: g.Limits}}
	release, err := origin.run(ctx, forLock, nil)
	if err == nil {
		err = release.Problems.Err()
	}
	if err != nil {
		return nil, err
	}
	p := &Promotion{Path: target.Overlay().Lock.Abs(g.Root)}
	if p.Content, err = origin.encodeLock(release, to); err != nil {
		return nil, err
	}
	// What is tried is what will be read back, so a lock that the overlay cannot use is never written.
	if target.lock, err = config.ParseLock(p.Content, g.Root.Display(p.Path)); err != nil {
		return nil, err
	}
	if p.Result, err = target.Run(ctx, nil); err != nil {
		return nil, err
	}
	p.Packages = packagesOf(release)
	for _, at := range release.EnvFiles {
		release.Problems.Warnf(at,
			"the lock holds this file's values, and is made to be committed; if any is secret, move it to a Secret")
	}
	p.Diagnostics.Add(release.Problems.List()...)
	return p, nil
}

func (g *Generator) encodeLock(release *model.Set, name string) ([]byte, error) {
	for _, o := range release.All {
		if o.Namespace() == "" && o.Origin != model.FromLock { // the host's is left open
			o.SetNamespace(cmp.Or(g.Config.Spec.Namespace, g.Config.Metadata.Namespace), nil)
		}
	}
	items := expand.LockItems(release, g.Config.Spec.Overlays[name])
	content, err := node.Encode(node.Map(
		node.S("apiVersion", config.APIVersion), node.S("kind", config.LockKind),
		node.F("spec", node.Map(node.S("generator", cmp.Or(g.family()...)), node.F("items", items))),
		// Last, so that a lock which is cut short is known by its lack.
		node.F("metadata", node.Map(node.S("name", g.Config.Metadata.Name+"-"+text.Label(name)),
			node.F("annotations", node.Map(node.S(kustomization.LocalConfig, "true"))))),
	))
	if len(content) > source.MaxTextSize-len(lockHeader) {
		return nil, fmt.Errorf("the lock would be over %s; deliver archives by URL", text.Size(source.MaxTextSize))
	}
	return append([]byte(lockHeader), content...), err
}

const lockHeader = source.GeneratedHeader + " Change it with `fission-krm promote`, and roll back with `git revert`.\n"
