package pipeline

import (
	"context"
	"maps"
	"slices"

	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/diag"
)

// Snapshot returns a copy of every file that a run reads, with any overlay. On
// a root made from it, a run gives the same objects as on the disk.
func (g *Generator) Snapshot(ctx context.Context) (source.Snapshot, error) {
	g.Root.Enclose(g.Config.Reach())
	root := g.Root.Fork()
	root.Record()
	var problems diag.List
	isPublished := map[string]bool{}
	for _, base := range g.Config.Bases() {
		_, err := root.ReadFile(base.Path)
		problems.AddError(g.Config.Position(), err)
	}
	for _, overlay := range append(slices.Sorted(maps.Keys(g.Config.Spec.Overlays)), "") {
		// What the steps object to may be settled by input that is not at hand, and the real run will say if it is not.
		reader := g.WithOverlay(overlay)
		reader.Root = root
		s, err := reader.run(reader.withBudget(ctx), forSnapshot, nil)
		problems.AddError(diag.Position{}, err)
		for i := 0; s != nil && i < len(s.Published); i++ {
			isPublished[s.Published[i]] = true
		}
	}
	if err := problems.Err(); err != nil {
		return source.Snapshot{}, err
	}
	snapshot, err := root.Recorded(g.Config.BaseDir())
	snapshot.Ignored = slices.DeleteFunc(snapshot.Ignored, func(name string) bool {
		return isPublished[root.Join(g.Config.BaseDir(), name)] // so a copy of it is no leak
	})
	return snapshot, err
}
