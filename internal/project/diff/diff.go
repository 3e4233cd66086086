// Package diff says what a release does to each function, and why: in terms of
// source files and fields, where a diff of the manifests shows only base64 and hashes.
package diff

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/freeze"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/secrets"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Side is one of two releases.
type Side struct {
	Objects []fission.Object
	// Packages has the archives that were built from local files, if any.
	Packages []model.Package
	// FromEnvFiles names the variables whose values are not to be shown.
	FromEnvFiles []string
	// IgnoresSuffix matches objects whatever nameSuffix their overlays have.
	IgnoresSuffix bool
	// LacksGitIgnored means that this side's own files are not known where Git ignores them.
	LacksGitIgnored bool
	// Remarks has one more reason for the change of some of the Objects.
	Remarks map[fission.ID]string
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
	// Unknown is for a Package that may have changed in files that Git ignores, such as a built dist/.
	Unknown Effect = "unknown"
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

// nameOf returns what an object is called in both releases.
func (r *release) nameOf(o fission.Object) string {
	if prefix, suffix := o.Affixes(); r.IgnoresSuffix {
		return prefix + o.LogicalName() + strings.TrimPrefix(suffix, o.Annotation(fission.AnnotationSuffix))
	}
	return o.StableName()
}

// versionOf is nameOf, with the hash.
func (r *release) versionOf(o fission.Object) string {
	if r.IgnoresSuffix {
		return r.nameOf(o) + o.Annotation(fission.AnnotationHash)
	}
	return o.Name()
}

func (c comparison) isRenamed(before, after fission.Object) bool {
	return c.old.versionOf(before) != c.new.versionOf(after)
}

type release struct {
	Side
	// byKey has several where a lock holds two releases of a function or of a Package.
	byKey  map[fission.ID][]fission.Object
	byName map[fission.ID]fission.Object
	// isHidden reports whether a variable may have come from an env file, on either side.
	isHidden func(name string) bool
}

func newRelease(s Side) *release {
	r := &release{Side: s, byKey: map[fission.ID][]fission.Object{}, byName: map[fission.ID]fission.Object{}}
	for _, o := range s.Objects {
		r.byName[o.ID()] = o
		if !isDerived(o) {
			k := o.ID().WithName(r.nameOf(o))
			r.byKey[k] = append(r.byKey[k], o)
		}
	}
	return r
}

// isDerived reports whether an object only carries a Function's variables. It is reported with that Function.
func isDerived(o fission.Object) bool {
	return o.IsEnvironmentCopy() || o.Kind() == fission.ConfigMap && o.IsHashed()
}

func (r *release) target(o fission.Object, link fission.Link) (fission.Object, bool) {
	target, ok := r.byName[o.Target(link)]
	return target, ok
}

// follow returns the Package or Environment of an object. It is the zero Object if there is none.
func (r *release) follow(o fission.Object, kind fission.Kind) (target fission.Object) {
	if link, ok := o.Link(kind); ok {
		target, _ = r.target(o, link)
	}
	return target
}

// built returns what is known of a Package's files, which is nothing if they are not at hand.
func (r *release) findings(pkg fission.Object) secrets.Findings {
	for _, p := range r.Packages {
		if p.Name == pkg.LogicalName() && p.Hash == pkg.Annotation(fission.AnnotationContentHash) {
			return p.Findings
		}
	}
	return secrets.Findings{}
}

// Download fetches an archive that neither side has at hand.
type Download func(ctx context.Context, from fission.Remote, limit int64) ([]byte, error)

type comparison struct {
	old, new *release
	download Download
}

// Compare returns the changes from one release to another. download may be nil.
func Compare(ctx context.Context, from, to Side, download Download) Report {
	to.IgnoresSuffix = from.IgnoresSuffix
	c := comparison{newRelease(from), newRelease(to), download}
	c.old.isHidden = hiddenVariables(from, to)
	c.new.isHidden = c.old.isHidden
	report := Report{Changes: []Change{}}
	for k := range sets.KeySet(c.old.byKey).Union(sets.KeySet(c.new.byKey)) {
		for _, change := range c.changesOf(ctx, k) {
			if olds := c.old.byKey[k]; olds != nil && from.Remarks[olds[0].ID()] != "" {
				change.Reasons = append(change.Reasons, from.Remarks[olds[0].ID()])
			}
			report.Changes = append(report.Changes, change)
		}
	}
	rank := func(c Change) int { return -slices.Index([]fission.Kind{fission.Package, fission.Function}, c.Kind) }
	slices.SortStableFunc(report.Changes, func(a, b Change) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace),
			cmp.Compare(a.Name, b.Name))
	})
	return report
}

// changesOf pairs the objects of one name. One that comes in beside another is compared with that.
func (c comparison) changesOf(ctx context.Context, k fission.ID) (changes []Change) {
	olds, news := c.old.byKey[k], c.new.byKey[k]
	replaced := slices.DeleteFunc(slices.Clone(olds), func(before fission.Object) bool {
		return slices.ContainsFunc(news, func(after fission.Object) bool { return !c.isRenamed(before, after) })
	})
	for _, after := range news {
		change := Change{Kind: k.Kind, Namespace: k.Namespace, Name: k.Name, Effect: Add}
		same := slices.IndexFunc(olds, func(o fission.Object) bool { return !c.isRenamed(o, after) })
		switch {
		case same >= 0:
			c.explain(ctx, &change, olds[same], after)
		case len(replaced) > 0:
			i := max(0, slices.IndexFunc(replaced, func(before fission.Object) bool {
				const code = fission.AnnotationContentHash
				return before.Annotation(code) == after.Annotation(code)
			}))
			c.explain(ctx, &change, replaced[i], after)
			replaced = slices.Delete(replaced, i, i+1)
		case len(olds) > 0:
			c.explain(ctx, &change, olds[0], after)
			change.Reasons = append(change.Reasons, "the previous release stays beside it")
		}
		if change.Effect != "" {
			changes = append(changes, change)
		}
	}
	for _, before := range replaced {
		change := Change{Kind: k.Kind, Namespace: k.Namespace, Name: k.Name, Effect: Remove}
		if len(news) > 0 {
			change.Effect, change.Reasons = Update, []string{"of its two releases, " + before.Name() + " ends"}
		}
		changes = append(changes, change)
	}
	return changes
}

// explain sets the effect, or clears it if nothing changes.
func (c comparison) explain(ctx context.Context, change *Change, before, after fission.Object) {
	change.Effect = ""
	change.Fields = changedFields(c.old.fields(before), c.new.fields(after), after.Kind() == fission.Secret)
	switch after.Kind() {
	case fission.Function:
		c.explainFunction(change, before, after)
	case fission.Package:
		change.Reasons = c.packageReasons(before, after)
		if len(change.Reasons) > 0 {
			change.Effect = Update
			if after.Role() == fission.Source && c.isRenamed(before, after) {
				change.Effect = Rebuild
			}
		}
		isBuildOfTheOther := before.Role() != after.Role() && fission.ShareSource(before, after)
		if !sameContent(before, after) && !isBuildOfTheOther {
			c.explainFiles(ctx, change, before, after)
		}
		if c.old.LacksGitIgnored && c.new.findings(after).HasGitIgnored {
			change.Reasons = append(change.Reasons, "it has files that Git ignores, so how those were is unknown")
			if len(change.Fields) == 0 {
				change.Effect = cmp.Or(change.Effect, Unknown)
			}
		}
	}
	if change.Effect == "" && len(change.Fields) > 0 {
		change.Effect = Update
	}
}

func (c comparison) explainFunction(change *Change, before, after fission.Object) {
	oldPackage, newPackage := c.old.follow(before, fission.Package), c.new.follow(after, fission.Package)
	if c.isRenamed(oldPackage, newPackage) {
		change.Effect = Roll
		if newPackage.Role() == fission.Source &&
			c.old.byName[newPackage.ID()].Node == nil {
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
		isVariable := strings.HasPrefix(f.Path, "env.")
		if isVariable && !c.rollsForVariables(before, after) {
			staleVariables = true
		} else if needsPods(f.Path) {
			change.Effect = cmp.Or(change.Effect, Roll)
		}
		onlyScale = onlyScale && (strings.HasSuffix(f.Path, ".MinScale") || strings.HasSuffix(f.Path, ".MaxScale") ||
			f.Path == "spec.concurrency")
	}
	if c.isRenamed(before, after) {
		change.Effect = cmp.Or(change.Effect, Roll)
		if len(change.Reasons)+len(change.Fields) == 0 {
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
	switch {
	case sameContent(before, after):
	case fission.ShareSource(before, after):
		return []string{"the same source, from " + nameOfBuild(before) + " to " + nameOfBuild(after)}
	case before.Build()+after.Build() != "":
		return []string{"its source changes, from " + nameOfBuild(before) + " to " + nameOfBuild(after)}
	default:
		reasons = append(reasons, "its files change")
	}
	if !c.isRenamed(before, after) {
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

func nameOfBuild(pkg fission.Object) string {
	switch {
	case pkg.Build() != "":
		return "build " + fission.ShortBuild(pkg.Build())
	case pkg.Role() == fission.Source:
		return "a build of its own"
	}
	return "code that needs no build"
}
