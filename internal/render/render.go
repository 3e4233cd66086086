// Package render turns a project on disk into its final manifests: a config
// file, or a kustomization built in process. Unless an option asks, it runs no other
// program and uses no network. It writes only through Files and WriteDir.
package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/krm"
	"github.com/fission-krm/fission-krm/internal/render/kustomize"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/budget"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/parallel"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Options are those of the generator, and those of the source root.
type Options struct {
	pipeline.Options
	// Root is the directory outside which nothing is read. With it, and an absolute path, a render
	// depends on nothing but its arguments. Without it, the root is found as by source.NewRoot.
	Root string
	// Unfolded keeps Functions and triggers plain, for a caller that does not hand the result to a deployer.
	Unfolded bool
	// IsForCluster keeps Environments building through changes to the labels that a kustomization gives them.
	// A Deployer implies it. Otherwise the result is byte for byte that of the kustomize binary, which cannot do that.
	IsForCluster bool
	// EnableHelm lets a kustomization run helm, and EnableRemote lets it download files and run git.
	// Either ends the promise that a render is offline, and reads only below Root.
	EnableHelm, EnableRemote bool
	// Explain, Output and Lacking are as in source.Root.
	Explain bool
	Output  fs.FileInfo
	Lacking map[string]string
	// RecordReads fills in Result.Read and Result.GitIgnored.
	RecordReads bool
	// OnRead, if set, is told the absolute path of each file that is read. It is called concurrently.
	OnRead func(path string)
}

// Result is a rendered project.
type Result struct {
	Objects  []fission.Object
	Packages []model.Package
	// Generators are those that ran.
	Generators []*pipeline.Generator
	// Diagnostics holds warnings and hints.
	Diagnostics diag.List
	// FromEnvFiles is as in pipeline.Result.
	FromEnvFiles []string
	// Read holds the absolute paths of the files that were read, and GitIgnored those of them that Git ignores.
	Read, GitIgnored []string

	opts       Options
	root       *source.Root
	finisher   *pipeline.Finisher
	envFiles   []config.Path
	kustomized bool
}

// Path renders a config file, or a directory with a kustomization, a fission.yaml or specs/.
// It is safe for concurrent use, and returns as soon as ctx ends.
func Path(ctx context.Context, path string, opts Options) (*Result, error) {
	ctx = budget.Start(ctx, opts.Limits)
	result, err := parallel.Abandon(ctx, func() (*Result, error) { return renderPath(ctx, path, opts) })
	if errors.Is(err, budget.ErrExceeded) {
		err = diag.List{{Severity: diag.Error, Kind: diag.OverLimit, Message: err.Error()}}
	}
	return result, err
}

// AsDeployed renders the overlay of opts as a deployer would: through overlays/NAME, if the project at path has that.
func AsDeployed(ctx context.Context, path string, opts Options) (*Result, error) {
	p, err := open(path, opts.Root, true)
	if err != nil {
		return nil, err
	}
	opts.Unfolded, opts.IsForCluster = true, true
	if dir := p.overlayDirectory(opts.Overlay); dir != "" {
		path, opts.Overlay = dir, ""
	}
	return Path(ctx, path, opts)
}

func renderPath(ctx context.Context, path string, opts Options) (*Result, error) {
	p, err := open(path, opts.Root, true)
	if err != nil {
		return nil, err
	}
	p.root.Explain, p.root.Output, p.root.Lacking = opts.Explain, opts.Output, opts.Lacking
	r := &Result{opts: opts, root: p.root, kustomized: p.isKustomization}
	r.finisher = &pipeline.Finisher{Options: opts.Options, Unfolded: opts.Unfolded}
	r.finisher.MatchesKustomize = p.isKustomization && opts.Deployer == "" && !opts.IsForCluster
	var read sync.Map
	p.root.OnRead = opts.OnRead
	if opts.RecordReads {
		p.root.OnRead = func(path string) { read.Store(path, true) }
	}
	if p.isKustomization {
		err = r.kustomize(ctx, p.root, opts.Options)
	} else {
		err = r.generate(ctx, p, opts.Options)
	}
	if err != nil {
		return nil, err
	}
	r.checkAllIsUsed(p)
	r.checkWhole()
	var found diag.List
	r.Objects, found, err = r.finisher.Finish(ctx, r.Objects)
	r.Diagnostics.Add(found...)
	if r.kustomized {
		r.Objects = withRolloutsInOrder(r.Objects)
	}
	if len(r.Objects) == 0 {
		r.Diagnostics.Errorf(diag.Position{},
			"the result is empty, and a deployer would prune all that was; list a config under `generators:`")
	}
	if err := cmp.Or(err, r.Diagnostics.Err()); err != nil {
		return nil, err
	}
	if err := r.checkOverlayDirectory(ctx, p, path); err != nil {
		return nil, err
	}
	for key := range read.Range {
		path, _ := key.(string)
		r.Read = append(r.Read, path)
		if p.root.IsGitIgnored(path) {
			r.GitIgnored = append(r.GitIgnored, path)
		}
	}
	return r, nil
}

func (r *Result) generate(ctx context.Context, p project, opts pipeline.Options) error {
	generators, err := p.generators()
	if err != nil {
		return err
	}
	for _, g := range generators {
		r.configure(g, opts)
		result, err := g.Run(ctx, nil)
		if err == nil {
			err = krm.CheckEmbedded(ctx, g)
		}
		if err != nil {
			r.Diagnostics.AddError(diag.Position{}, err)
			if budget.From(ctx).Err() != nil {
				break
			}
			continue
		}
		r.collect(g, result)
		r.Objects = append(r.Objects, fission.View(result.Objects)...)
	}
	if len(generators) > 1 {
		r.Objects = fission.Sorted(r.Objects)
	}
	return cmp.Or(ctx.Err(), r.Diagnostics.Err())
}

// configure hands the options to a generator. One that lacks the overlay
// runs with none, unless it would then use its default, as in dev's settings for prod.
func (r *Result) configure(g *pipeline.Generator, opts pipeline.Options) {
	_, ok := g.Config.Spec.Overlays[opts.Overlay]
	if !ok && g.Config.Spec.Overlay == "" {
		opts.Overlay = ""
	}
	g.Options, g.Finisher = opts, r.finisher
	r.Generators = append(r.Generators, g)
}

func (r *Result) collect(g *pipeline.Generator, result *pipeline.Result) {
	r.Packages = append(r.Packages, result.Packages...)
	r.FromEnvFiles = append(r.FromEnvFiles, result.FromEnvFiles...)
	if !isTrue(g.Config.Metadata.Annotations[annotationPlain]) {
		r.envFiles = append(r.envFiles, result.EnvFiles...)
	}
	r.Diagnostics.Add(result.Diagnostics...)
}

// checkWhole reports what no single generator can see.
func (r *Result) checkWhole() {
	var overlays []string
	for _, g := range r.Generators {
		overlays = slices.AppendSeq(overlays, maps.Keys(g.Config.Spec.Overlays))
		if g.Preview() != "" && g.Preview() != r.Preview() {
			r.Diagnostics.Errorf(g.Config.Position(), "this is the preview %q, and another config is the preview %q; "+
				"name one preview", g.Preview(), r.Preview())
		}
	}
	overlay := r.opts.Overlay
	if overlay != "" && !slices.Contains(overlays, overlay) {
		r.Diagnostics.Add(diag.Diagnostic{Severity: diag.Error, Kind: diag.NoRelease,
			Message: fmt.Sprintf("unknown overlay %q; %s", overlay, text.Suggest(overlay, overlays))})
	}
	if r.Preview() != "" && len(r.Generators) == 0 {
		r.Diagnostics.Errorf(diag.Position{}, "a preview needs a config to own it; list one under `transformers:`")
	}
	for _, o := range r.Objects {
		if config.IsRolloutTransformer(o.Node) {
			r.Diagnostics.Errorf(diag.Position{},
				"%s is listed under `resources:`, where nothing runs it; list it under `transformers:`", o)
		}
		if config.Is(o.Node) {
			r.Diagnostics.Errorf(diag.Position{},
				"%s is listed under `resources:`, where nothing runs it; list it under `generators:`", o)
		}
	}
}

// Preview returns the name of the preview that was rendered, if it was one.
func (r *Result) Preview() string { return r.finisher.PreviewName() }

// version returns the release of Fission that the last config to name one is for.
func (r *Result) version() (version fission.Version) {
	for _, g := range r.Generators {
		stated, _ := fission.ParseVersion(g.Config.Spec.FissionVersion) // decoding has checked it
		version = cmp.Or(stated, version)
	}
	return version
}

// Context returns the kube context that the overlays in effect insist on, if any.
func (r *Result) Context() (string, error) {
	context := ""
	for _, g := range r.Generators {
		own := g.Overlay().Context
		if own != "" && context != "" && own != context {
			return "", fmt.Errorf("the overlays in effect name two contexts, %q and %q; render them apart", context,
				own)
		}
		context = cmp.Or(own, context)
	}
	return context, nil
}

// Rollout returns the settings for rollouts that are in effect.
func (r *Result) Rollout() config.Rollout { return r.finisher.Rollout() }

// IsFolded reports whether the result has FissionRollouts in place of Functions and triggers. It then has no stages.
func (r *Result) IsFolded() bool { return r.finisher.Folds() }

// NeedsController reports whether what a deployer gets of this project is folded, even if this result is not.
func (r *Result) NeedsController() bool { return r.finisher.NeedsController() }

// Stage returns the objects of one stage, in the order to apply them.
func (r *Result) Stage(stage fission.Stage) []fission.Object {
	build, serve := fission.Split(r.Objects)
	if stage == fission.Build {
		return build
	}
	return serve
}

// WriteYAML writes objects of the result as one stream, or nothing if one cannot
// be encoded. Those of a kustomization are formatted as kustomize would.
func (r *Result) WriteYAML(w io.Writer, objects []fission.Object) error {
	docs := make([]*node.Node, len(objects))
	for i, o := range objects {
		docs[i] = o.Node
	}
	if !r.kustomized {
		return node.Write(w, docs...)
	}
	return node.WriteWith(w, kustomize.Format, docs...)
}
