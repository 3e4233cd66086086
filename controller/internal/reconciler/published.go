package reconciler

import (
	"context"
	"fmt"
	"time"

	"github.com/fission-krm/fission-krm/controller/internal/renderer"
	"github.com/fission-krm/fission-krm/internal/delivery/publish"
	"github.com/fission-krm/fission-krm/internal/support/parallel"
)

// findPublished fails unless each archive can be fetched. CI may publish it a moment after the push, so this is
// tried again, while the last good artifact stays.
func (r *run) findPublished(ctx context.Context, archives []renderer.PublishedArchive) error {
	ctx, cancel := context.WithTimeout(ctx, 5*r.Limits.Time)
	defer cancel()
	const atOnce = 16
	return parallel.Limit(atOnce, len(archives), func(i int) error {
		a := archives[i]
		isMissing, err := publish.Probe(ctx, a.Remote, publish.Options{Timeout: 10 * time.Second})
		switch {
		case isMissing:
			return fmt.Errorf("the archive of the package %s is not at %s: %w; run `fission-krm publish`", a.Package,
				a.Remote, err)
		case err != nil && !r.object.Spec.AssumePublished:
			return fmt.Errorf("the archive of the package %s cannot be fetched from %s: %w; "+
				"run `fission-krm publish`, or if only Fission can fetch it, set `assumePublished: true`",
				a.Package, a.Remote, err)
		}
		return nil
	})
}
