package generate

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/fission-krm/fission-krm/internal/leaf/node"
	"github.com/fission-krm/fission-krm/pkg/config"
	"github.com/fission-krm/fission-krm/pkg/fission"
)

// unlock adds the objects of the overlay's lock. It reads no source.
func (r *run) unlock() {
	lock, at := r.lock, r.overlay.Lock.Position()
	if lock == nil {
		var err error
		lock, err = config.LoadLock(r.Root, r.overlay.Lock.Abs(r.Root))
		if errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("%s does not exist; write it with `fission-krm promote --from OVERLAY --to %s`", r.Root.Display(r.overlay.Lock.Abs(r.Root)), r.overlayName())
		}
		if err == nil && !slices.Contains(r.family(), lock.Spec.Generator) {
			err = fmt.Errorf("%s is the lock of the generator %q; name this one's own, or if it was renamed, change spec.generator in the lock", r.overlay.Lock.Text, lock.Spec.Generator)
		}
		if r.problems.AddError(at, err); err != nil {
			r.incomplete = true
			return
		}
	}
	for _, field := range []string{"delivery", "specs"} {
		if r.overlay.Has(field) {
			r.problems.Warnf(r.overlay.Field(field).Position(), "has no effect beside lock, which holds the archives of the overlay that it was promoted from; set it there")
		}
	}
	for _, item := range lock.Spec.Items {
		written := fission.Object{Node: item.Object.Node}
		if !written.IsFission() || !node.IsMap(written.Spec()) {
			r.problems.Errorf(item.Object.Position(), "is not a Fission object; restore the lock from Git, or promote again")
			continue
		}
		if item.Checksum != literalChecksum(written) {
			r.problems.Errorf(item.Object.Position(), "the archive of %s is not the one that was promoted; restore the lock from Git, or promote again", written)
		}
		o := r.declareWritten(written, item.Object.Position())
		o.naming, o.variables, o.varsAt, o.overlaid = cmp.Or(item.Naming, config.Stable), toVariables(item.Env), o.at, item.Overlaid
	}
}

func literalChecksum(pkg fission.Object) string {
	literal := node.Text(pkg.Archive(pkg.Role()), "literal")
	if literal == "" {
		return ""
	}
	return hashOf("literal", node.Strings(pkg.Annotation(fission.AnnotationContentHash), literal))
}

// declaredNames returns the names that the working tree gives objects of a kind, in any overlay. It may list source directories.
func (r *run) declaredNames(kind fission.Kind) (names []string) {
	for _, overlay := range r.Config.Spec.Overlays {
		if overlay.Specs == nil && overlay.Location != r.overlay.Location {
			continue
		}
		tree := &run{Generator: r.Generator, overlay: overlay, version: r.version}
		tree.expand()
		for _, o := range tree.ofKind(kind) {
			names = append(names, o.logical)
		}
	}
	return names
}

// hasKey reports whether an overlay has settings under an object's exact name.
func hasKey(overlay config.Overlay, o *object) bool {
	_, isFunction := overlay.Functions[o.logical]
	_, isEnvironment := overlay.Environments[o.logical]
	return isFunction && o.kind == fission.Function || isEnvironment && o.kind == fission.Environment
}

// reconcileWithLock reports how the overlay's keys and the lock have drifted apart, and looks at the
// working tree only if they have. It returns those of the unused patches that match nothing there either.
func (r *run) reconcileWithLock(kind fission.Kind, unused []patch) []patch {
	declared := sync.OnceValue(func() []string { return r.declaredNames(kind) })
	unused = slices.DeleteFunc(unused, func(p patch) bool {
		isWaiting := slices.ContainsFunc(declared(), p.matches)
		if isWaiting {
			r.problems.Warnf(p.at.Position(), "%q is not in the lock yet, so this takes effect with the next promote; if it has been renamed, keep these settings under the old name too until then", p.key)
		}
		return isWaiting
	})
	for _, o := range r.ofKind(kind) {
		if o.overlaid && !hasKey(r.overlay, o) && !slices.Contains(declared(), o.logical) {
			r.problems.Errorf(r.overlay.Position(), "%s is no longer declared, but is deployed until the next promote, and would lose this overlay's settings; keep them under %q until then", o, o.logical)
		}
	}
	return unused
}
