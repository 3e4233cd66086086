// Package kustomization holds what several packages need to know of kustomize's files and annotations.
package kustomization

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/leaf/node"
	"github.com/fission-krm/fission-krm/internal/leaf/text"
	"github.com/fission-krm/fission-krm/pkg/fission"
	"github.com/fission-krm/fission-krm/pkg/source"
)

// LocalConfig marks an object that is never applied.
const LocalConfig = "config.kubernetes.io/local-config"

// What kustomize notes on an object during a build. They are not a public API
// of kustomize, so tests hold each against the real thing. All but NeedsHash are comma-separated lists.
const (
	internal           = "internal.config.kubernetes.io/"
	PreviousNames      = internal + "previousNames"
	PreviousNamespaces = internal + "previousNamespaces"
	PreviousKinds      = internal + "previousKinds"
	Prefixes           = internal + "prefixes"
	Suffixes           = internal + "suffixes"
	NeedsHash          = internal + "needsHashSuffix"
)

// MarkerKind is that of the object which proves to a kustomization that a generator ran.
const MarkerKind = "FissionPackageMarker"

// PreviousID returns the notes that together say what an object used to be.
func PreviousID() []string { return []string{PreviousNames, PreviousNamespaces, PreviousKinds} }

// FileNames returns the names that a kustomization may have.
func FileNames() []string {
	return []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}
}

// Find returns the path of the kustomization in dir, or "".
func Find(root *source.Root, dir string) string {
	for _, name := range FileNames() {
		if _, info, err := root.Resolve(filepath.Join(dir, name)); err == nil && !info.IsDir() {
			return filepath.Join(dir, name)
		}
	}
	return ""
}

// Plugins returns the entries under generators and transformers of the kustomization in dir, if it can be read.
func Plugins(root *source.Root, dir string) []string {
	return Entries(root, dir, "generators", "transformers")
}

// Entries returns the entries of the given lists of the kustomization in dir, if it can be read.
func Entries(root *source.Root, dir string, lists ...string) (entries []string) {
	p := Find(root, dir)
	if p == "" {
		return nil
	}
	data, _ := root.ReadFile(p)
	docs, _ := node.Parse(data)
	for _, doc := range docs {
		for _, list := range lists {
			for _, item := range node.Items(doc, list) {
				entries = append(entries, item.Value)
			}
		}
	}
	return entries
}

// IsHostAnnotation reports whether an annotation is a note of kustomize's or kpt's own.
func IsHostAnnotation(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	return slices.ContainsFunc([]string{"config.kubernetes.io", "config.k8s.io", "kpt.dev"}, func(host string) bool {
		return strings.HasSuffix(domain, host)
	})
}

// List returns the items of one of kustomize's notes on an object.
func List(o fission.Object, key string) []string { return text.SplitList(o.Annotation(key)) }
