package transform

import (
	"context"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// State keeps the state of a hashed Function from one release to the next. Fission's releases after 1.27 file it
// under the Function's name, unless it has a keyspace.
type State struct{}

// Apply implements model.Step.
func (State) Apply(_ context.Context, s *model.Set) error {
	for _, fn := range s.OfKind(fission.Function) {
		state := node.Get(fn.Spec(), "state")
		if fn.Naming == config.Hashed && node.IsMap(state) && node.Text(state, "keyspace") == "" {
			fn.SetAnnotation(fission.AnnotationKeyspace, "true")
			fn.SetKeyspace()
		}
	}
	return nil
}
