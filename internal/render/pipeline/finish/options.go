package finish

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/preview"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// DefaultNamespace gives the host's namespace to those of our objects and Fission's that have none.
type DefaultNamespace struct{ Namespace string }

// Apply implements model.Step.
func (d DefaultNamespace) Apply(_ context.Context, s *model.Set) error {
	for _, o := range s.All {
		if d.Namespace != "" && (o.IsFission() || o.Generator() != "") {
			o.SetNamespace(cmp.Or(o.Namespace(), d.Namespace), nil)
		}
	}
	return nil
}

// CheckImages reports an image on the command line that reaches nothing.
type CheckImages struct {
	Images map[string]string
	// External names the Environments that the configs only refer to.
	External  []string
	IsPreview bool
}

// Apply implements model.Step.
func (c CheckImages) Apply(_ context.Context, s *model.Set) error {
	names := slices.Clone(c.External)
	for _, o := range s.OfKind(fission.Environment, fission.Function) {
		if o.Kind() == fission.Function && o.Executor() != fission.Container {
			continue
		}
		names = append(names, o.Logical)
		hasNoCopy := o.AsGenerated == nil && !o.External && preview.IsShared(o.Object)
		if c.IsPreview && hasNoCopy && c.Images[o.Logical] != "" {
			s.Problems.Errorf(diag.Position{}, "an image is given for %s, which the preview shares with its "+
				"overlay; list it in the config with `external: true`, so that the functions can run on a copy", o)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Images)) {
		if !slices.Contains(names, name) {
			s.Problems.Errorf(diag.Position{}, "an image is given for %q, which is no Environment or container "+
				"function here; %s", name, text.Suggest(name, names))
		}
	}
	return nil
}
