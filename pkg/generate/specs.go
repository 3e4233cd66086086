package generate

import (
	"cmp"
	"slices"

	"github.com/fission-krm/fission-krm/internal/leaf/node"
	"github.com/fission-krm/fission-krm/pkg/config"
	"github.com/fission-krm/fission-krm/pkg/diag"
	"github.com/fission-krm/fission-krm/pkg/fission"
	"github.com/fission-krm/fission-krm/pkg/specs"
)

// expandSpecs adds the objects of a `fission spec` directory. It returns its
// Packages, each with what is wrong with its files, which matters only if it is used.
func (r *run) expandSpecs() map[*object]error {
	from := cmp.Or(r.overlay.Specs, r.Config.Spec.Specs)
	if from == nil {
		return nil
	}
	read, problems := specs.Read(r.Root, from.Dir.Abs(r.Root), specs.Options{Exclude: patterns(from.Exclude), Allow: patterns(from.Allow)})
	for _, d := range problems {
		d.Position = cmp.Or(d.Position, from.Position())
		r.problems.Add(d)
	}
	r.incomplete = r.incomplete || problems.Err() != nil
	packages := map[*object]error{}
	for _, s := range read {
		o := r.declareWritten(s.Object, s.Position)
		switch role := s.Role(); o.kind {
		case fission.Function:
			o.naming = cmp.Or(r.Config.Spec.Naming, config.Stable)
			r.completeFunction(o)
		case fission.Package:
			if packages[o] = s.FilesErr; s.Files != nil {
				o.code = &pending{role: role, spec: *s.Files, at: s.Position}
			} else if archive := s.Archive(role); archive != nil {
				setExternal(o, role, archive)
			}
		default:
			completeQueue(o)
		}
	}
	return packages
}

// declareWritten adds an object that is written out in full, in a spec file or a lock.
func (r *run) declareWritten(written fission.Object, at diag.Position) *object {
	o := r.declareObject(written.Kind(), written.Name(), written.Namespace(), written.Spec(), at)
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

// skipUnused drops the Packages that no Function uses. Old ones pile up in spec directories, and each would be built.
func (r *run) skipUnused(packages map[*object]error) {
	if len(packages) == 0 {
		return
	}
	used := map[*object]bool{}
	for _, fn := range r.ofKind(fission.Function) {
		if link, ok := fn.Link(fission.Package); ok {
			for _, pkg := range r.named[alias{fission.Package, link.Name()}] { // namespaces are not settled yet
				used[pkg] = true
			}
		}
	}
	r.all = slices.DeleteFunc(r.all, func(o *object) bool {
		if err, fromSpecs := packages[o]; fromSpecs && used[o] {
			r.problems.AddError(o.at, err)
		} else if fromSpecs {
			r.problems.Warnf(o.at, "%s is skipped, as no Function uses it", o)
			o.dropped = true
		}
		return o.dropped
	})
}
