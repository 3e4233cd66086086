// Package diff says what a release does to each function, and why: in terms of
// source files and fields, where a diff of the manifests shows only base64 and hashes.
package diff

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/leaf/node"
	"github.com/fission-krm/fission-krm/internal/rules/checks"

	"github.com/fission-krm/fission-krm/internal/rules/freeze"

	"github.com/fission-krm/fission-krm/pkg/fission"
	"github.com/fission-krm/fission-krm/pkg/generate"
)

// Side is one of two releases.
type Side struct {
	Objects []fission.Object
	// Packages has the archives that were built from local files, if any.
	Packages []generate.Package
	// FromEnvFiles names the variables whose values are not to be shown.
	FromEnvFiles []string
}

// Effect is what happens to an object.
type Effect string

// The effects.
const (
	Add    Effect = "add"
	Remove Effect = "remove"
	// Rebuild means that Fission builds new code, and then starts new pods.
	Rebuild Effect = "rebuild"
	// Roll means new pods, with no build.
	Roll Effect = "roll"
	// Rescale means that only the bounds on the number of pods change.
	Rescale Effect = "rescale"
	// Update is any other change in place.
	Update Effect = "update"
)

// Report is what `diff --output json` prints. Its fields are a public interface.
type Report struct {
	Changes []Change `json:"changes"`
}

// Change is the change to one object, by its logical name.
type Change struct {
	Kind      fission.Kind `json:"kind"`
	Namespace string       `json:"namespace"`
	Name      string       `json:"name"`
	Effect    Effect       `json:"effect"`
	Reasons   []string     `json:"reasons,omitempty"`
	Fields    []Field      `json:"fields,omitempty"`
	Files     []File       `json:"files,omitempty"`
}

// Field is a changed value. A side that lacks it is null.
type Field struct {
	Path string  `json:"path"`
	Old  *string `json:"old"`
	New  *string `json:"new"`
}

// key identifies an object across releases.
type key struct {
	kind            fission.Kind
	namespace, name string
}

func keyOf(o fission.Object) key { return key{o.Kind(), o.Namespace(), o.StableName()} }

type release struct {
	Side
	byKey, byName map[key]fission.Object
	// isHidden reports whether a variable may have come from an env file, on either side.
	isHidden func(name string) bool
}

func newRelease(s Side) *release {
	r := &release{Side: s, byKey: map[key]fission.Object{}, byName: map[key]fission.Object{}}
	for _, o := range s.Objects {
		r.byName[key{o.Kind(), o.Namespace(), o.Name()}] = o
		if !isDerived(o) && !checks.IsJobPart(o) {
			r.byKey[keyOf(o)] = o
		}
	}
	return r
}

// isDerived reports whether an object only carries a Function's variables. It is reported with that Function.
func isDerived(o fission.Object) bool {
	return o.IsEnvironmentCopy() || o.Kind() == fission.ConfigMap && o.IsHashed()
}

func (r *release) target(o fission.Object, link fission.Link) (fission.Object, bool) {
	target, ok := r.byName[key{link.To, cmp.Or(link.Namespace(), o.Namespace()), link.Name()}]
	return target, ok
}

// follow returns the Package or Environment of an object. It is the zero Object if there is none.
func (r *release) follow(o fission.Object, kind fission.Kind) (target fission.Object) {
	if link, ok := o.Link(kind); ok {
		target, _ = r.target(o, link)
	}
	return target
}

// Download fetches an archive that neither side has at hand.
type Download func(ctx context.Context, from fission.Remote, limit int64) ([]byte, error)

type comparison struct {
	old, new *release
	download Download
}

// Compare returns the changes from one release to another. download may be nil.
func Compare(ctx context.Context, from, to Side, download Download) Report {
	c := comparison{newRelease(from), newRelease(to), download}
	c.old.isHidden = hiddenVariables(from, to)
	c.new.isHidden = c.old.isHidden
	report := Report{Changes: []Change{}}
	for k, before := range c.old.byKey {
		if _, stays := c.new.byKey[k]; !stays {
			report.Changes = append(report.Changes, Change{
				Kind: before.Kind(), Namespace: k.namespace, Name: k.name, Effect: Remove,
			})
		}
	}
	for k, after := range c.new.byKey {
		change := Change{Kind: k.kind, Namespace: k.namespace, Name: k.name, Effect: Add}
		if before, existed := c.old.byKey[k]; existed {
			c.explain(ctx, &change, before, after)
		}
		if change.Effect != "" {
			report.Changes = append(report.Changes, change)
		}
	}
	rank := func(c Change) int { return -slices.Index([]fission.Kind{fission.Package, fission.Function}, c.Kind) }
	slices.SortFunc(report.Changes, func(a, b Change) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace),
			cmp.Compare(a.Name, b.Name))
	})
	return report
}

// explain sets the effect, or clears it if nothing changes.
func (c comparison) explain(ctx context.Context, change *Change, before, after fission.Object) {
	change.Effect = ""
	change.Fields = changedFields(c.old.fields(before), c.new.fields(after), after.Kind() == fission.Secret)
	switch after.Kind() {
	case fission.Function:
		c.explainFunction(change, before, after)
	case fission.Package:
		if change.Reasons = c.packageReasons(before, after); len(change.Reasons) > 0 {
			if change.Effect = Update; after.Role() == fission.Source && before.Name() != after.Name() {
				change.Effect = Rebuild
			}
		}
		if !sameContent(before, after) {
			c.explainFiles(ctx, change, before, after)
		}
	}
	if change.Effect == "" && len(change.Fields) > 0 {
		change.Effect = Update
	}
}

func (c comparison) explainFunction(change *Change, before, after fission.Object) {
	oldPackage, newPackage := c.old.follow(before, fission.Package), c.new.follow(after, fission.Package)
	if oldPackage.Name() != newPackage.Name() {
		if change.Effect = Roll; newPackage.Role() == fission.Source &&
			c.old.byName[key{fission.Package, newPackage.Namespace(), newPackage.Name()}].Node == nil {
			change.Effect = Rebuild
		}
		if oldPackage.Node != nil && newPackage.Node != nil { // else the fields say it
			for _, reason := range c.packageReasons(oldPackage, newPackage) {
				change.Reasons = append(change.Reasons, "Package "+newPackage.LogicalName()+": "+reason)
			}
		}
	}
	onlyScale, staleVariables := true, false
	for _, f := range change.Fields {
		if isVariable := strings.HasPrefix(f.Path, "env."); isVariable && !c.rollsForVariables(before, after) {
			staleVariables = true
		} else if needsPods(f.Path) {
			change.Effect = cmp.Or(change.Effect, Roll)
		}
		onlyScale = onlyScale && (strings.HasSuffix(f.Path, ".MinScale") || strings.HasSuffix(f.Path, ".MaxScale") ||
			f.Path == "spec.concurrency")
	}
	if before.Name() != after.Name() {
		if change.Effect = cmp.Or(change.Effect, Roll); len(change.Reasons)+len(change.Fields) == 0 {
			change.Reasons = []string{"its name changes from " + before.Name() + " to " + after.Name()}
		}
	}
	if change.Effect == "" && len(change.Fields) > 0 && onlyScale {
		change.Effect = Rescale
	}
	if staleVariables && change.Effect == "" {
		change.Reasons = append(change.Reasons, "WARNING: its variables change, but Fission will keep its pods; "+
			"list the Secret or ConfigMap that they come from under secrets or configMaps too")
	}
	cause := freeze.Cause(
		freeze.Release{Function: before, Environment: c.old.follow(before, fission.Environment)},
		freeze.Release{Function: after, Environment: c.new.follow(after, fission.Environment)})
	if before.Name() == after.Name() && cause != "" {
		change.Effect = cmp.Or(change.Effect, Update)
		change.Reasons = append(change.Reasons,
			"WARNING: "+cause+"; Fission will then keep its old pods for good, so give it a new name")
	}
}

// rollsForVariables reports whether new variables reach a Function's pods. newdeploy
// does not look at its Environment's, so there the Function itself has to change.
func (comparison) rollsForVariables(before, after fission.Object) bool {
	watched := func(fn fission.Object) string {
		return fn.Name() + node.Canonical(node.List(node.Get(fn.Spec(), "configmaps"), node.Get(fn.Spec(), "secrets")))
	}
	return after.Executor() != fission.Newdeploy || watched(before) != watched(after)
}

// needsPods reports whether Fission replaces pods when a field changes, even if the Function keeps its name.
func needsPods(path string) bool {
	return strings.HasSuffix(path, ".ExecutorType") || slices.ContainsFunc(
		[]string{"env.", "environment.", "spec.environment.", "spec.package.", "spec.secrets", "spec.configmaps",
			"spec.podspec."},
		func(prefix string) bool { return strings.HasPrefix(path, prefix) })
}

func (c comparison) packageReasons(before, after fission.Object) (reasons []string) {
	if !sameContent(before, after) {
		reasons = append(reasons, "its files change")
	}
	if before.Name() == after.Name() {
		return reasons
	}
	if builderOf(c.old, before) != builderOf(c.new, after) {
		reasons = append(reasons, "its builder changes")
	}
	if len(reasons) == 0 {
		reasons = []string{"its settings change"}
	}
	return reasons
}
