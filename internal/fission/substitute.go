package fission

import (
	"cmp"
	"strings"

	"github.com/fission-krm/fission-krm/internal/support/text"
)

// AnnotationSubstitute is Flux's. With the value "disabled", it leaves the ${NAME}s in an object as they are.
const AnnotationSubstitute = "kustomize.toolkit.fluxcd.io/substitute"

func hasFluxPlaceholder(value string) bool { return strings.Contains(value, "${") }

// IsSubstituted reports whether Flux may fill in an object's placeholders. For a generated one, it must be asked to.
func IsSubstituted(o Object) bool {
	setting := o.Annotation(AnnotationSubstitute)
	return setting != "disabled" && (setting != "" || o.Generator() == "")
}

// isUnknown reports whether a value cannot be checked yet. It is an error if nothing will ever fill it in.
func (v *validation) isUnknown(o Object, value string) bool {
	if hasFluxPlaceholder(value) && !IsSubstituted(o) {
		v.errorf(o, "%s; or have Flux fill it in, with the annotation `%s: enabled`",
			text.PlaceholderAdvice(cmp.Or(text.Placeholder(value), value)), AnnotationSubstitute)
	}
	return hasFluxPlaceholder(value)
}
