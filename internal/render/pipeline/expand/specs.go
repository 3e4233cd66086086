package expand

import (
	"cmp"
	"context"
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/pack"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/settings"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/render/specs"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Specs adds the objects of a `fission spec` directory.
type Specs struct {
	// From may be nil.
	From *config.Specs
	Root *source.Root
	// Naming is the config's, if it has one.
	Naming config.Naming
}

// Apply implements model.Step.
func (x Specs) Apply(ctx context.Context, s *model.Set) error {
	if x.From == nil {
		return nil
	}
	options := specs.Options{Exclude: patterns(x.From.Exclude), Allow: patterns(x.From.Allow),
		WorkDir: x.From.Dir.BaseDir()}
	read, found := specs.Read(x.Root, x.From.Dir.Abs(x.Root), options)
	for _, d := range found {
		d.Position = cmp.Or(d.Position, x.From.Position())
		s.Problems.Add(d)
	}
	s.Incomplete = s.Incomplete || found.Err() != nil
	for _, written := range read {
		o := declareWritten(s, written.Object, model.FromSpecs, written.Position)
		role := written.Role()
		switch {
		case o.Kind() == fission.Function:
			o.Naming = cmp.Or(x.Naming, config.Stable)
			settings.Editor{Set: s}.CompleteFunction(o)
		case o.Kind() != fission.Package:
			o.CompleteQueue()
		case written.Files != nil:
			o.Code = &model.Code{Role: role, Files: *written.Files, At: o.At}
		case written.Archive(role) != nil:
			pack.SetExternal(o, role, written.Archive(role))
			o.FilesErr = written.FilesErr
		}
	}
	return model.Weigh(ctx, s.All...)
}

// declareWritten adds an object that is written out in full, in a spec file or a lock.
func declareWritten(s *model.Set, written fission.Object, origin model.Origin, at diag.Position) *model.Object {
	o := s.Declare(written.Kind(), written.Name(), written.Namespace(), written.Spec(), at)
	o.Origin = origin
	for _, section := range []string{"labels", "annotations"} {
		for key, value := range node.Entries(written.Node, "metadata", section) {
			node.Default(o.Node, value, "metadata", section, key.Value)
		}
	}
	if status := node.Get(written.Node, "status"); status != nil {
		node.Set(o.Node, status, "status")
	}
	return o
}

// SkipUnusedSpecs drops the Packages of a spec directory that no Function uses. Old ones pile up
// there, and each would be built.
type SkipUnusedSpecs struct{}

// Apply implements model.Step.
func (SkipUnusedSpecs) Apply(_ context.Context, s *model.Set) error {
	used := map[*model.Object]bool{}
	for _, fn := range s.OfKind(fission.Function) {
		if link, ok := fn.Link(fission.Package); ok {
			for _, pkg := range s.Named(fission.Package, link.Name()) { // namespaces are not settled yet
				used[pkg] = true
			}
		}
	}
	s.All = slices.DeleteFunc(s.All, func(o *model.Object) bool {
		if o.Origin == model.FromSpecs && o.Kind() == fission.Package && !used[o] {
			s.Problems.Warnf(o.At, "%s is skipped, as no Function uses it", o)
			o.Dropped = true
		} else {
			s.Problems.AddError(o.At, o.FilesErr)
		}
		return o.Dropped
	})
	return nil
}
