package fission

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Build returns the checksum of what a builder has made of a Package's source, as sha256:HEX. It is empty for code that
// is ready to run, and until there is a build.
func (o Object) Build() string {
	if promoted := o.Annotation(AnnotationBuild); promoted != "" {
		return promoted
	}
	// A live Package may have lost its literal to kube.Slim, and then only the type says that it has a source.
	if node.Text(o.Spec(), string(Source), "type") == "" && o.Archive(Source) == nil {
		return ""
	}
	built := o.Archive(Deployment)
	if sum := node.Text(built, "checksum", "sum"); sum != "" {
		return "sha256:" + sum
	}
	return node.Text(built, "oci", "digest")
}

// ShortBuild returns enough of a Build for people to tell two apart.
func ShortBuild(build string) string {
	return fmt.Sprintf("%.10s", strings.TrimPrefix(build, "sha256:"))
}

// ShareSource reports whether two Packages, or those of two Functions, have one source, of which at least one holds a
// promoted build.
func ShareSource(a, b Object) bool {
	sourceOf := func(o Object) string {
		return cmp.Or(o.Annotation(AnnotationBuiltFrom), o.Annotation(AnnotationContentHash))
	}
	return a.Annotation(AnnotationBuiltFrom)+b.Annotation(AnnotationBuiltFrom) != "" && sourceOf(a) == sourceOf(b)
}
