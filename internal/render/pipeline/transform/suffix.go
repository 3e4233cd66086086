package transform

import (
	"context"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
)

// Suffix puts an overlay's nameSuffix after the names of what some generators have made. No hash covers it.
type Suffix struct {
	Text       string
	Generators []string
}

// Apply implements model.Step.
func (x Suffix) Apply(_ context.Context, s *model.Set) error {
	for _, o := range s.All {
		isDone := strings.Contains(o.Annotation(fission.AnnotationSuffix), x.Text)
		if isDone || o.External || !slices.Contains(x.Generators, o.Generator()) ||
			!o.IsFission() && o.Kind() != fission.ConfigMap {
			continue
		}
		o.AddSuffix(x.Text)
		_, o.Suffix = o.Affixes()
		if o.Variant == "" {
			s.Alias(o, o.Name())
		}
	}
	return nil
}
