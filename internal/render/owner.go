package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// owner is what tells one project's objects from another's, here as in a cluster.
type owner struct{ generator, namespace, suffix string }

func (o owner) String() string {
	return strings.TrimSuffix(o.generator+o.suffix+" in the namespace "+o.namespace, " in the namespace ")
}

func ownersIn(files ...[]byte) (owners []owner) {
	for _, data := range files {
		docs, _ := node.Parse(data) // they are files that we have written
		for _, doc := range docs {
			o := fission.Object{Node: doc}
			found := owner{o.Generator(), o.Namespace(), o.Annotation(fission.AnnotationSuffix)}
			if found.generator != "" && !slices.Contains(owners, found) {
				owners = append(owners, found)
			}
		}
	}
	return owners
}

// checkOwner fails if a directory holds the output of another project, which files would replace.
func checkOwner(dir string, existing, files map[string][]byte) error {
	overlap := func(a, b []owner) bool {
		return slices.ContainsFunc(a, func(o owner) bool { return slices.Contains(b, o) })
	}
	for name, old := range existing { // the first pair usually settles it
		if overlap(ownersIn(old), ownersIn(files[name])) {
			return nil
		}
	}
	before, now := ownersIn(slices.Collect(maps.Values(existing))...), ownersIn(slices.Collect(maps.Values(files))...)
	if len(before) == 0 || overlap(before, now) {
		return nil
	}
	slices.SortFunc(before, func(a, b owner) int { return strings.Compare(a.String(), b.String()) })
	return fmt.Errorf("%s holds the output of %s, and a deployer would prune that; choose another directory, "+
		"or if this is to replace it, remove the directory first", dir, before[0])
}
