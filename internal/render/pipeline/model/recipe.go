package model

import (
	"cmp"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Recipe is what decides, beside its source, what a build gives. A part that is not known is empty.
type Recipe struct {
	// Builder is an image.
	Builder, Command string
}

// The Recipe of a promoted build, on its Package.
const (
	annotationBuiltBy   = "fission-krm.dev/built-by"
	annotationBuiltWith = "fission-krm.dev/built-with"
)

// NewRecipe returns that of a Package and its Environment.
func NewRecipe(pkg, env fission.Object) Recipe {
	builder, command := env.Builder()
	return Recipe{Builder: builder, Command: cmp.Or(node.Text(pkg.Spec(), "buildcmd"), command)}
}

// RecipeOn returns the one that a promoted build was made by.
func RecipeOn(pkg fission.Object) Recipe {
	return Recipe{Builder: pkg.Annotation(annotationBuiltBy), Command: pkg.Annotation(annotationBuiltWith)}
}

// WriteOn is the reverse of RecipeOn.
func (r Recipe) WriteOn(pkg fission.Object) {
	pkg.SetAnnotation(annotationBuiltBy, r.Builder)
	pkg.SetAnnotation(annotationBuiltWith, r.Command)
}

// ImageOf returns that of an Environment's runtime, or of a container function.
func ImageOf(o fission.Object) string {
	if containers := node.Items(o.Spec(), "podspec", "containers"); o.Kind() == fission.Function && containers != nil {
		return node.Text(containers[0], "image")
	}
	image := node.Text(o.Spec(), "runtime", "image")
	for _, container := range o.RuntimeContainers() {
		image = cmp.Or(node.Text(container, "image"), image)
	}
	return image
}

// IsPinOf reports whether pinned is an image, or that image with a digest.
func IsPinOf(pinned, image string) bool {
	return pinned == image || strings.HasPrefix(pinned, image+"@")
}
