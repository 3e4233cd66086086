package preview

import (
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
)

// Lineage is what the objects of one project have in common. One base may be deployed twice in a namespace under two
// prefixes, and each is its own.
type Lineage struct{ Generator, Namespace, Prefix, Suffix, Preview string }

func (l Lineage) String() string {
	return strings.Join([]string{l.Generator, l.Namespace, l.Prefix, l.Suffix, l.Preview}, "/")
}

// LineageOf returns that of an object.
func LineageOf(o fission.Object) Lineage {
	prefix, suffix := o.Affixes()
	return Lineage{Owner(o), o.Namespace(), prefix, suffix, o.Annotation(Annotation)}
}
