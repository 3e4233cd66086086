// Package generate turns one config and its source files into Fission objects.
// To render a whole project, which may be a kustomization, use the package render.
//
// A run reads files below its root and nothing else, and writes nothing.
package generate

import (
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/budget"
)

type (
	// Generator runs one config. Set its Options, and call Run(ctx, input), or use it as a kio.Filter.
	// The overlay also applies to the Fission objects in the input, which may be empty.
	Generator = pipeline.Generator
	// Options outrank a config: Overlay, Preview, Namespace, Images, Deployer and Limits.
	Options = pipeline.Options
	// Limits bound a render in Objects, in Bytes of source and in Memory. Zero means the default.
	Limits = budget.Limits
	// Result has the Objects of a run, the Packages that it built, and its warnings as Diagnostics.
	Result = pipeline.Result
	// Package is an archive that a run built, with its Name, its Delivery and its Files.
	Package = model.Package
)

// Open returns a generator for each config in a file.
func Open(path string) ([]*Generator, error) { return pipeline.Open(path) }
