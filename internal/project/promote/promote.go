package promote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/expand"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Promotion is a new lock, not yet written.
type Promotion struct {
	// Path is absolute.
	Path    string
	Content []byte
	// Replaces is what the file held when the promotion was worked out.
	Replaces []byte
	// Result is what the target overlay gives with this lock. Its Packages are those built for it.
	*pipeline.Result
	Changes []Change
	// Copies are the archives that the target overlay delivers elsewhere, and that its lock did not have yet.
	Copies []model.Copy
	// Rebuilt names the Packages that come as source, so that the target builds them again.
	Rebuilt []string
}

// Options say what to promote.
type Options struct {
	// From and To name overlays. With a Weight of 0, From is not read.
	From, To string
	// Only, if set, names the functions to move. The others stay as they are.
	Only []string
	// Weight, from 1 to 99, is the percentage of requests that changed functions get beside their previous
	// release. 0 removes such a canary. nil and 100 move all requests.
	Weight *int
	// Force also undoes what was promoted from elsewhere.
	Force bool
	// Commit is that of the working tree, with -dirty after it if the tree has changes.
	Commit string
	// Contains, if set, reports whether the history of a commit has another.
	Contains func(commit, ancestor string) (contains, isKnown bool)
	// Verify, if set, asks the cluster of From about each function. It is called concurrently. Builds go into the
	// directory Scratch, which must stay until the Copies are made.
	Verify  func(context.Context, Subject) (Run, error)
	Scratch string
	// SkipsVerifying is recorded in the lock.
	SkipsVerifying bool
}

// Plan returns the lock that moves a release, or a part of it, from one overlay to another.
// The release is the first one's own lock if it has one, and otherwise the working tree.
func Plan(ctx context.Context, g *pipeline.Generator, opts Options) (*Promotion, error) {
	target, weight := g.WithOverlay(opts.To), *cmp.Or(opts.Weight, new(100))
	p := &Promotion{Path: target.Overlay().Lock.Abs(g.Root)}
	g.Root.Enclose(g.Config.Reach())
	p.Replaces, _ = g.Root.Fork().ReadFile(p.Path) // currentRelease reports a lock that cannot be read
	current, err := currentRelease(ctx, target, opts, weight)
	if err != nil {
		return nil, err
	}
	incoming := &model.Set{}
	if weight > 0 {
		if incoming, err = g.WithOverlay(opts.From).Release(ctx); err != nil {
			return nil, err
		}
	}
	checkEnvFiles(g, incoming)
	if err := incoming.Problems.Err(); err != nil {
		return nil, err
	}
	old, next, had := read(current, true), read(incoming, false), references(current.All)
	if err := opts.check(old, next); err != nil {
		return nil, err
	}
	v := &verifying{Options: opts, from: g.WithOverlay(opts.From), to: target, set: incoming, old: old, incoming: next}
	if err := v.verify(ctx); err != nil {
		return nil, err
	}
	copies := relocate(v.from, target, incoming, next.objects())
	if err := incoming.Problems.Err(); err != nil {
		return nil, err
	}
	v.settle()
	objects, changes, err := move{Options: opts, Target: target.Overlay(), Weight: weight}.Apply(old, next)
	if err != nil {
		return nil, err
	}
	has := references(objects)
	p.Changes, p.Rebuilt = changes, newSources(old, objects)
	for _, build := range v.builds {
		had[build.To.Reference] = true // so that it is not also copied from where it has never been
	}
	p.Copies = slices.DeleteFunc(copies, func(c model.Copy) bool { return had[c.To.Reference] })
	p.Copies = slices.DeleteFunc(append(p.Copies, v.builds...), func(c model.Copy) bool { return !has[c.To.Reference] })
	if err := p.try(ctx, target, objects); err != nil {
		return nil, err
	}
	p.Packages = slices.DeleteFunc(incoming.Packages, func(built model.Package) bool {
		return built.Reference != "" && !has[built.Reference]
	})
	p.Diagnostics.Add(incoming.Problems.List()...)
	return p, nil
}

// check fails for what cannot be asked of two releases.
func (o Options) check(old, incoming *release) (err error) {
	if len(incoming.canary) > 0 {
		return fmt.Errorf("%s is in the middle of a canary, so it has two releases; "+
			"finish that with a promote that has no weight, or end it with --weight 0", o.From)
	}
	var names []string
	for _, k := range functionsOf(incoming, old) {
		names = append(names, k.Name)
	}
	for _, name := range o.Only {
		if !slices.Contains(names, name) {
			err = errors.Join(err, fmt.Errorf("--only: neither release has a function %q; %s", name,
				text.Suggest(name, names)))
		}
	}
	return err
}

func (o Options) includes(function fission.ID) bool {
	return len(o.Only) == 0 || slices.Contains(o.Only, function.Name)
}

// try renders the lock as it will be read back, so that one which the overlay cannot use is never written.
func (p *Promotion) try(ctx context.Context, target *pipeline.Generator, objects []*model.Object) (err error) {
	if p.Content, err = encodeLock(target, objects); err != nil {
		return err
	}
	target.TrialLocks = map[string][]byte{p.Path: p.Content}
	p.Result, err = target.Run(ctx, nil)
	return err
}

// newSources names the source Packages among some objects whose files a release does not have as source.
func newSources(old *release, objects []*model.Object) (names []string) {
	had := map[string]bool{}
	for _, it := range old.all {
		had[it.Logical+it.Annotation(fission.AnnotationContentHash)] = it.Kind() == fission.Package
	}
	for _, o := range objects {
		isNew := !had[o.Logical+o.Annotation(fission.AnnotationContentHash)]
		if o.Kind() == fission.Package && o.Role() == fission.Source && isNew {
			names = append(names, o.Logical)
		}
	}
	return names
}

// checkEnvFiles reports the env files whose values would go into the lock, which is made to be committed.
func checkEnvFiles(g *pipeline.Generator, incoming *model.Set) {
	for _, file := range incoming.EnvFiles {
		path := file.Abs(g.Root)
		isExternal := slices.ContainsFunc(g.Config.Spec.Environments, func(env config.Environment) bool {
			return env.External && env.EnvFile == file
		})
		switch {
		case isExternal: // no lock holds such an Environment
		case g.Root.MayBeGitIgnored(path):
			incoming.Problems.Errorf(file.Position(), "Git ignores %s, and its values would go into the lock, which "+
				"is made to be committed; move the secret ones to a Secret and use secretKeyRef, or make it the "+
				"overlay's envFile, as in `overlays: {NAME: {functions: {\"*\": {envFile: %q}}}}`",
				g.Root.Display(path), file.Text)
		default:
			incoming.Problems.Warnf(file.Position(),
				"the lock holds this file's values, and is made to be committed; if any is secret, move it to a Secret")
		}
	}
}

// currentRelease checks a promotion to a generator's overlay, and returns what its lock holds.
func currentRelease(ctx context.Context, g *pipeline.Generator, opts Options, weight int) (*model.Set, error) {
	empty, err := g.EmptyRelease()
	switch {
	case opts.From == opts.To:
		return nil, errors.New("an overlay cannot be promoted to itself; name two")
	case weight < 0 || weight > 100:
		return nil, fmt.Errorf("the weight is %d, and must be a percentage from 0 to 100", weight)
	case err != nil:
		return nil, err
	case g.Overlay().Lock.Text == "":
		return nil, fmt.Errorf("the overlay %s has no lock to write; give it `lock: %[1]s.lock.yaml`", opts.To)
	}
	_, absent := g.Root.Fork().ReadFile(g.Overlay().Lock.Abs(g.Root))
	switch current, err := g.Release(ctx); {
	case err == nil:
		return current, nil
	case errors.Is(absent, fs.ErrNotExist) && weight < 100:
		return nil, fmt.Errorf("%s has no release yet to share requests with; promote without a weight first", opts.To)
	case errors.Is(absent, fs.ErrNotExist):
		return empty, ctx.Err()
	case len(opts.Only) > 0 || weight < 100:
		return nil, err
	case !opts.Force:
		return nil, errors.Join(err, errors.New("the lock cannot be read, so a hotfix in it could be undone unseen; "+
			"restore it from Git, or pass --force to replace it"))
	}
	return empty, ctx.Err() // a whole promotion mends a damaged lock
}

func encodeLock(g *pipeline.Generator, objects []*model.Object) ([]byte, error) {
	items, index := expand.LockItems(objects)
	name := g.OverlayName()
	content, err := node.Encode(node.Map(
		node.S("apiVersion", fission.OurAPIVersion), node.S("kind", config.LockKind),
		node.F("spec", node.Map(node.S("generator", cmp.Or(g.Family()...)), node.F("index", index),
			node.F("items", items))),
		// Last, so that a lock which is cut short is known by its lack.
		node.F("metadata", node.Map(node.S("name", g.Config.Metadata.Name+"-"+text.Label(name)),
			node.F("annotations", node.Map(node.S(kustomization.LocalConfig, "true"))))),
	))
	if len(content) > source.MaxTextSize-len(config.LockHeader) {
		return nil, fmt.Errorf("the lock would be over %s; deliver archives by URL", text.Size(source.MaxTextSize))
	}
	return append([]byte(config.LockHeader), content...), err
}
