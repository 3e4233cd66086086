package transform

import (
	"context"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/settings"
)

// Images gives each image of the command line to the Environment of that name, or else to the container function.
type Images struct {
	ByName    map[string]string
	IsPreview bool
}

// Apply implements model.Step.
func (images Images) Apply(_ context.Context, s *model.Set) error {
	for _, o := range s.OfKind(fission.Environment, fission.Function) {
		image, isGiven := images.ByName[o.Logical]
		switch {
		case !isGiven:
		case o.Kind() == fission.Environment:
			settings.SetImage(o.Object, image)
			o.Diverges = o.External || images.IsPreview
		case len(s.Named(fission.Environment, o.Logical)) == 0:
			settings.SetContainerImage(o.Object, image)
		}
	}
	return nil
}
