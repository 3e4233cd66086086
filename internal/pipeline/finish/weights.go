package finish

import (
	"context"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/pipeline/model"
)

// RelinkWeights follows a namePrefix or nameSuffix into the keys of a canary's weights, which kustomize cannot do.
type RelinkWeights struct{}

// Apply implements model.Step.
func (RelinkWeights) Apply(_ context.Context, s *model.Set) error {
	for _, trigger := range s.OfKind(fission.HTTPTrigger) {
		if trigger.Annotation(fission.AnnotationCanary) == "" {
			continue
		}
		prefix, suffix := trigger.Affixes()
		suffix = strings.TrimPrefix(suffix, trigger.Annotation(fission.AnnotationSuffix))
		for _, link := range trigger.Links() {
			renamed := prefix + link.Name() + suffix
			if link.To == fission.Function && s.Get(trigger.Target(link).WithName(renamed)) != nil {
				link.Rename(renamed)
			}
		}
	}
	return nil
}
