package expand

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Lock adds the objects of an overlay's lock. It reads no source.
type Lock struct {
	Overlay     config.Overlay
	OverlayName string
	Root        *source.Root
	// Generators are the names that the lock may have been written under.
	Generators []string
	// Content, if set, stands in for the file.
	Content []byte
	// MayHoldEnvFiles means that any variable may be from one. A lock does not say which.
	MayHoldEnvFiles bool
}

func (l Lock) read() (*config.Lock, error) {
	path := l.Overlay.Lock.Abs(l.Root)
	if l.Content != nil {
		return config.ParseLock(l.Content, l.Root.Display(path))
	}
	lock, err := config.LoadLock(l.Root, path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, diag.List{{Severity: diag.Error, Kind: diag.NoRelease, Position: l.Overlay.Lock.Position(),
			Message: fmt.Sprintf("%s does not exist; write it with `fission-krm promote --from OVERLAY --to %s`",
				l.Root.Display(path), l.OverlayName)}}
	case err == nil && !slices.Contains(l.Generators, lock.Spec.Generator):
		return nil, fmt.Errorf("%s is the lock of the generator %q; "+
			"name this one's own, or if it was renamed, change spec.generator in the lock", l.Overlay.Lock.Text,
			lock.Spec.Generator)
	}
	return lock, err
}

// Apply implements model.Step.
func (l Lock) Apply(ctx context.Context, s *model.Set) error {
	lock, err := l.read()
	if err != nil {
		s.Problems.AddError(l.Overlay.Lock.Position(), err)
		s.Incomplete = true
		return nil
	}
	if l.Overlay.Has("specs") {
		s.Problems.Warnf(l.Overlay.Field("specs").Position(), "has no effect beside lock, "+
			"which holds the archives of the overlay that it was promoted from; set it there")
	}
	s.Problems.AddError(l.Overlay.Lock.Position(), l.checkIndex(lock))
	for _, item := range lock.Spec.Items {
		written := fission.Object{Node: item.Object.Node}
		if !written.IsFission() || !node.IsMap(written.Spec()) {
			s.Problems.Errorf(item.Object.Position(),
				"is not a Fission object; restore the lock from Git, or promote again")
			continue
		}
		digest := itemDigest(written, item.Naming, model.NewVariables(item.Env), item.Verification)
		if item.Checksum != literalChecksum(written) {
			s.Problems.Errorf(item.Object.Position(), "the archive of %s is not the one that was promoted; "+
				"restore the lock from Git, or promote again", written)
		} else if item.Digest != "" && item.Digest != digest {
			s.Problems.Errorf(item.Object.Position(), "%s is not as it was promoted, as after a bad merge or an edit; "+
				"restore the lock from Git, or promote again", written)
		}
		o := declareWritten(s, written, model.FromLock, item.Object.Position())
		o.Naming, o.Variables, o.VariablesAt, o.Overlaid = cmp.Or(item.Naming,
			config.Stable), model.NewVariables(item.Env), o.At, item.Overlaid
		o.Promoted = model.Promoted{From: item.From, Commit: item.Commit, Weight: item.Weight,
			Verification: item.Verification, LacksDigest: item.Digest == ""}
		readVariant(o)
		if l.MayHoldEnvFiles {
			model.EachVariable(o.Node, func(variable *node.Node) { s.MarkFromEnvFile(node.Text(variable, "name")) })
			for name := range o.Variables {
				s.MarkFromEnvFile(name)
			}
		}
		isCanary := o.Variant == model.CanaryVariant
		if isCanary != (o.Weight > 0) || o.Weight > 99 {
			s.Problems.Errorf(o.At, "%s: a canary, and only that, has a weight from 1 to 99; "+
				"restore the lock from Git, and change weights with `fission-krm promote --weight`", o)
		}
	}
	return model.Weigh(ctx, s.All...)
}

// checkIndex fails if the lock has lost or gained an item since it was written.
func (l Lock) checkIndex(lock *config.Lock) error {
	hasDigests := slices.ContainsFunc(lock.Spec.Items, func(item config.LockItem) bool { return item.Digest != "" })
	if lock.Spec.Index == "" && !hasDigests {
		return nil
	}
	held := sets.New[string]()
	for _, item := range lock.Spec.Items {
		held.Insert(indexLine(fission.Object{Node: item.Object.Node}))
	}
	indexed := sets.New(strings.Fields(lock.Spec.Index)...)
	what := "has lost " + text.List(sets.List(indexed.Difference(held)))
	switch {
	case held.Equal(indexed):
		return nil
	case held.IsSuperset(indexed):
		what = "has lost the index of " + text.List(sets.List(held.Difference(indexed)))
	}
	return fmt.Errorf("%s %s, as after a bad merge, and a deployer would prune what is missing; "+
		"restore the lock from Git, or promote again", l.Overlay.Lock.Text, what)
}

func indexLine(o fission.Object) string { return path.Join(string(o.Kind()), o.Namespace(), o.Name()) }

// itemDigest leaves out a literal, which has a checksum of its own.
func itemDigest(o fission.Object, naming config.Naming, variables model.Variables, seen config.Verification) string {
	o = fission.Object{Node: node.Clone(o.Node)}
	node.Delete(o.Archive(o.Role()), "literal")
	parts := []*node.Node{o.Node, node.String(string(naming))}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		parts = append(parts, node.String(name), variables[name])
	}
	if verification := seen.Node(); verification != nil {
		parts = append(parts, verification)
	}
	return model.Hash("lock item", parts...)
}

// readVariant gives an object that is called NAME@VARIANT its logical name. Only the longer name finds it.
func readVariant(o *model.Object) {
	o.Logical, o.Variant, _ = strings.Cut(o.Logical, "@")
	if o.Variant == "" {
		return
	}
	o.Base = o.Logical
	node.SetText(o.Node, o.Logical, "metadata", "name")
	o.SetAnnotation(fission.AnnotationName, o.Logical)
	for _, link := range o.Links() {
		if link.Self && link.To == fission.Function && link.Name() == o.Logical {
			link.Rename(o.LockName())
		}
	}
}

func literalChecksum(pkg fission.Object) string {
	literal := node.Text(pkg.Archive(pkg.Role()), "literal")
	if literal == "" {
		return ""
	}
	return model.Hash("literal", node.Strings(pkg.Annotation(fission.AnnotationContentHash), literal))
}

// LockItems returns objects as Lock reads them back, and their index.
func LockItems(objects []*model.Object) (items, index *node.Node) {
	items, index = node.List(), node.String("")
	index.Style = yaml.LiteralStyle
	for _, o := range objects {
		node.SetText(o.Node, o.LockName(), "metadata", "name")
		o.SetAnnotation(fission.AnnotationGenerator, "")
		o.SetAnnotation(fission.AnnotationName, "")
		item := node.Map(node.F("object", node.Sorted(o.Node)), node.Optional("checksum", literalChecksum(o.Object)),
			node.Optional("from", o.From), node.Optional("commit", o.Commit),
			node.F("verification", o.Verification.Node()))
		if o.Weight > 0 {
			node.Set(item, node.Int(o.Weight), "weight")
		}
		if o.Kind() == fission.Function {
			node.Set(item, node.String(string(o.Naming)), "naming")
		}
		if !o.LacksDigest {
			naming := config.Naming(node.Text(item, "naming"))
			node.SetText(item, itemDigest(o.Object, naming, o.Variables, o.Verification), "digest")
		}
		if o.Overlaid {
			node.Set(item, node.Bool(true), "overlaid")
		}
		for _, variable := range slices.Sorted(maps.Keys(o.Variables)) {
			v := o.Variables[variable]
			node.Set(item, cmp.Or(node.Get(v, "value"), node.Get(v, "valueFrom"),
				&node.Node{Kind: yaml.ScalarNode, Tag: yaml.NodeTagNull, Value: "null"}), "env", variable)
		}
		items.Content = append(items.Content, item)
		index.Value += indexLine(o.Object) + "\n"
	}
	return items, index
}
