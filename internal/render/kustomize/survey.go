package kustomize

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// reach is what the kustomizations of a build can do to our objects, beyond what they do to all objects alike.
// Where it cannot be sure, it says that they can.
type reach struct {
	everything bool
	// kinds match those that a patch selects without naming one object.
	kinds []*regexp.Regexp
	// names holds each value in patches and in hand-written Fission objects that could be a name, or end in one.
	names sets.Set[string]
	// handWritten is the number of objects under resources.
	handWritten int
	// hasRollouts means that some of those are FissionRollouts.
	hasRollouts bool
	images      bool
	// copiesValues means that a field of one object may end up in another, or be cut to pieces.
	copiesValues bool
}

func (b *build) survey() {
	r := &b.reach
	r.names = sets.New[string]()
	for _, l := range b.levels {
		k := l.kustomization
		//nolint:staticcheck // Still in use.
		vars, merges, jsonPatches := k.Vars, k.PatchesStrategicMerge, k.PatchesJson6902
		r.images = r.images || len(k.Images) > 0
		r.copiesValues = r.copiesValues || b.hasRemote || len(k.Replacements)+len(vars) > 0 ||
			slices.ContainsFunc(k.Transformers, func(entry string) bool { return !b.isOurConfig(l.dir, entry) })
		r.everything = r.everything || r.copiesValues || k.SortOptions != nil || b.EnableHelm ||
			len(k.Transformers)+len(k.Validators)+len(k.Crds)+len(k.OpenAPI)+len(k.BuildMetadata) > 0 ||
			slices.ContainsFunc(k.Labels, func(l types.Label) bool { return len(l.FieldSpecs) > 0 }) ||
			slices.ContainsFunc(k.Configurations, func(name string) bool {
				return !isOurConfiguration(b.textOf(l.dir, name))
			})
		for _, p := range slices.Concat(k.Patches, jsonPatches) {
			r.addPatch(p.Target, p.Patch, b.textOf(l.dir, p.Path))
		}
		for _, p := range merges {
			r.addPatch(nil, string(p), b.textOf(l.dir, string(p)))
		}
		for _, file := range l.files {
			r.addResources(b.textOf("", file))
		}
	}
}

// textOf leaves it to kustomize to report a file that cannot be read.
func (b *build) textOf(dir, name string) []byte {
	if !filepath.IsAbs(name) {
		name = filepath.Join(dir, name)
	}
	data, _ := b.Root.ReadFile(name)
	return text.ToUTF8(data)
}

func (b *build) isOurConfig(dir, entry string) bool {
	docs := kustomization.InlineConfigs(entry)
	if docs == nil {
		docs, _ = node.Parse(b.textOf(dir, entry))
	}
	return len(docs) > 0 && !slices.ContainsFunc(docs, func(doc *node.Node) bool { return !config.Is(doc) })
}

// isOurConfiguration reports whether a file says nothing but what ours does, as that of an older release would.
func isOurConfiguration(data []byte) bool {
	rules := func(data []byte) (sets.Set[string], bool) {
		all := sets.New[string]()
		docs, err := node.Parse(data)
		for _, doc := range docs {
			for section, entries := range node.Entries(doc) {
				for _, entry := range node.Items(entries) {
					fields := node.Items(entry, "fieldSpecs")
					node.Delete(entry, "fieldSpecs")
					for _, field := range append(fields, nil) {
						all.Insert(section.Value + node.Canonical(entry) + node.Canonical(field))
					}
				}
			}
		}
		return all, err == nil
	}
	ours, _ := rules(fission.KustomizeConfig())
	theirs, ok := rules(data)
	return ok && ours.IsSuperset(theirs)
}

func (r *reach) addResources(file []byte) {
	docs, _ := node.Parse(file) // kustomize reports what is wrong with it
	for _, doc := range docs {
		for _, item := range append(slices.Clone(node.Items(doc, "items")), doc) {
			r.handWritten++
			r.hasRollouts = r.hasRollouts || fission.Object{Node: item}.Kind() == fission.Rollout
			if (fission.Object{Node: item}).IsFission() {
				r.addNames(item)
			}
		}
	}
}

func (r *reach) addNames(n *node.Node) {
	if fission.IsSubdomain(n.Value) {
		r.names.Insert(n.Value)
	}
	for _, child := range n.Content {
		r.addNames(child)
	}
}

func (r *reach) addPatch(target *types.Selector, inline string, file []byte) {
	for _, patch := range [][]byte{[]byte(inline), file} {
		docs, err := node.Parse(patch)
		r.everything = r.everything || err != nil
		r.addNames(node.List(docs...))
	}
	if target == nil {
		return
	}
	if target.Name != "" && regexp.QuoteMeta(target.Name) == target.Name {
		r.names.Insert(target.Name)
		return
	}
	kind, err := regexp.Compile("^(?:" + cmp.Or(target.Kind, ".*") + ")$")
	r.everything = r.everything || err != nil || kind.MatchString(placeholderKind)
	if err == nil {
		r.kinds = append(r.kinds, kind)
	}
}

// knows reports whether something in the build may refer to a generated object by its name.
func (r *reach) knows(o fission.Object) bool {
	isDeclaredEnvironment := o.Kind() == fission.Environment && !o.IsEnvironmentCopy() // other generators refer to it
	if isDeclaredEnvironment || o.APIVersion() != fission.APIVersion {
		return true
	}
	name, logical := o.Name(), o.LogicalName()
	for mentioned := range r.names { // with any prefix and suffix
		if strings.Contains(mentioned, name) || !o.IsEnvironmentCopy() && strings.Contains(mentioned, logical) {
			return true
		}
	}
	return false
}

// selects reports whether a patch or an image may apply to a generated object, whatever its name.
func (r *reach) selects(o fission.Object) bool {
	hasImage := o.Kind() == fission.Environment || node.Get(o.Spec(), "podspec") != nil
	return r.images && hasImage ||
		slices.ContainsFunc(r.kinds, func(kind *regexp.Regexp) bool { return kind.MatchString(string(o.Kind())) })
}

// differsFromAPlaceholder reports whether even what kustomize does to all objects would be different for this one.
func differsFromAPlaceholder(o fission.Object) bool {
	hasWeights := node.Get(o.Spec(), "functionref", "functionweights") != nil // kustomize cannot rename those
	return hasWeights || hasHostAnnotation(o) || refersToAnotherNamespace(o)
}

func hasHostAnnotation(o fission.Object) bool {
	for key := range node.Entries(o.Node, "metadata", "annotations") {
		if deployer.IsHostAnnotation(key.Value) && !slices.Contains(kustomization.PreviousID(), key.Value) {
			return true
		}
	}
	return false
}

func refersToAnotherNamespace(o fission.Object) (does bool) {
	fission.Object{Node: node.Clone(o.Node)}.SetNamespace(o.Namespace(), func(nested string) bool {
		does = does || nested != o.Namespace()
		return false
	})
	return does
}
