package krm

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/kustomize"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// level is the kustomization that runs us, as a part of the kustomize binary's build.
type level struct {
	dir string
	// build has the kustomization that is built as its base. If isInSight is false, that may be one above it.
	build     *source.Root
	isInSight bool
}

// locate places the base of a root in the build of the directory top, which is "" if that is not known.
func locate(root *source.Root, top string) level {
	here := level{dir: root.Base(), build: root.Fork()}
	if top == "" {
		return here
	}
	for _, open := range []func(string) (*source.Root, error){source.NewRoot, root.Around} {
		build, err := open(top)
		if err == nil && slices.Contains(kustomization.Levels(build, build.Base()), root.Base()) {
			return level{dir: root.Base(), build: build, isInSight: true}
		}
	}
	return here
}

// above returns the kustomizations that are known to build on this one.
func (l level) above() []string { return kustomization.Above(l.build, l.build.Base(), l.dir) }

// isFoldedLater reports whether one of those lists a FissionRolloutTransformer, which all our objects will reach.
func (l level) isFoldedLater() bool {
	return kustomization.IsFoldedLater(l.build, l.build.Base(), l.dir)
}

// isFolded is isFoldedLater for a generator, whose own kustomization may list it too.
func (l level) isFolded() bool { return kustomization.IsFolded(l.build, l.build.Base(), l.dir) }

// top names the kustomization that is built, for a message.
func (l level) top() string {
	path, _ := filepath.Rel(l.dir, kustomization.Find(l.build, l.build.Base())) // both are absolute
	return filepath.ToSlash(path)
}

// runConfig runs a config in a build of our own. The finisher may be nil.
func (l level) runConfig(
	ctx context.Context, finisher *pipeline.Finisher, dir string, doc *node.Node, items []fission.Object,
) ([]fission.Object, error) {
	g, err := OpenInKustomization(l.build.Fork(), dir, doc)
	if err != nil {
		return nil, err
	}
	g.Finisher = finisher
	result, err := Kustomize(ctx, g, fission.RNodes(items))
	if err != nil {
		return nil, err
	}
	return fission.View(result.Objects), nil
}

// buildPlain does the whole build in process, without folding.
func (l level) buildPlain(ctx context.Context, finisher *pipeline.Finisher) ([]fission.Object, error) {
	return kustomize.Build(ctx, kustomize.Options{
		Root: l.build, OnRolloutTransformer: func() {},
		RunConfig: func(dir string, doc *node.Node, items []fission.Object) ([]fission.Object, error) {
			return l.runConfig(ctx, finisher, dir, doc, items)
		},
	})
}
