// Package finish holds the steps that must see a project's final objects. Each is a struct with one method.
package finish

import (
	"context"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/builderstamp"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/fission/quantity"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
)

// ForDeployer adds the annotations that a deployer needs. With no Deployer it does nothing.
type ForDeployer struct {
	Deployer deployer.Tool
	// Respell also spells quantities as Fission will, so that the deployer sees no drift.
	Respell bool
}

// Apply implements model.Step.
func (f ForDeployer) Apply(_ context.Context, s *model.Set) error {
	objects := s.Output()
	deployer.Annotate(objects, f.Deployer)
	if f.Respell {
		for _, o := range objects {
			quantity.Respell(o, fission.Object{})
		}
	}
	return nil
}

// StampBuilders keeps each Environment building when its labels or annotations change. See builderstamp.
type StampBuilders struct {
	// HandWrittenToo is for a run that has annotated hand-written Environments. Otherwise those stay as they are.
	HandWrittenToo bool
}

// Apply implements model.Step.
func (stamp StampBuilders) Apply(_ context.Context, s *model.Set) error {
	for _, env := range s.OfKind(fission.Environment) {
		isOursToStamp := stamp.HandWrittenToo || env.Generator() != "" || builderstamp.Get(env.Object) != ""
		if isOursToStamp && !env.External {
			builderstamp.Update(env.Object)
		}
	}
	return nil
}
