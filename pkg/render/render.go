// Package render turns a project on disk into its final manifests, as `fission-krm render` does.
// Unless an option asks, it runs no other program, uses no network and writes nothing.
package render

import (
	"context"

	"github.com/fission-krm/fission-krm/internal/render"
)

type (
	// Options embed those of the package generate, such as Overlay and Limits. Root is the directory outside which
	// nothing is read. With it, and an absolute path, a render depends on nothing but its arguments.
	Options = render.Options
	// Result has the project's Objects, its Packages, and its warnings as Diagnostics. WriteYAML prints objects.
	Result = render.Result
)

// Path renders a config file, or a directory with a kustomization, a fission.yaml or specs/.
// It is safe for concurrent use, and returns as soon as ctx ends.
func Path(ctx context.Context, path string, opts Options) (*Result, error) {
	return render.Path(ctx, path, opts)
}
