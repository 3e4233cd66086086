// Package kustomization holds what several packages need to know of kustomize's files and annotations.
package kustomization

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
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

// AddPreviousID notes a former name as kustomize does when it renames an
// object. Patches and references that use that name then find the object.
func AddPreviousID(o fission.Object, name, namespace string) {
	for _, f := range [][2]string{
		{PreviousNames, name},
		{PreviousNamespaces, cmp.Or(namespace, "default")},
		{PreviousKinds, node.Text(o.Node, "kind")},
	} {
		o.SetAnnotation(f[0], strings.TrimPrefix(o.Annotation(f[0])+","+f[1], ","))
	}
}

// FileNames returns the names that a kustomization may have.
func FileNames() []string {
	return []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}
}

// Find returns the path of the kustomization in dir, or "".
func Find(root *source.Root, dir string) string {
	for _, name := range FileNames() {
		_, info, err := root.Resolve(filepath.Join(dir, name))
		if err == nil && !info.IsDir() {
			return filepath.Join(dir, name)
		}
	}
	return ""
}

// Plugins returns the entries under generators and transformers of the kustomization in dir, if it can be read.
func Plugins(root *source.Root, dir string) []string {
	return Entries(root, dir, "generators", "transformers")
}

// Read returns the kustomization in dir, or nil if there is none that can be read.
func Read(root *source.Root, dir string) *node.Node {
	p := Find(root, dir)
	if p == "" {
		return nil
	}
	data, _ := root.ReadFile(p)
	if docs, _ := node.Parse(data); len(docs) > 0 {
		return docs[0]
	}
	return nil
}

// Entries returns the entries of the given lists of the kustomization in dir, if it can be read.
func Entries(root *source.Root, dir string, lists ...string) (entries []string) {
	k := Read(root, dir)
	for _, list := range lists {
		for _, item := range node.Items(k, list) {
			entries = append(entries, item.Value)
		}
	}
	return entries
}

// ChangesObjects reports whether the kustomization k may change the spec of an object, other than its references.
func ChangesObjects(k *node.Node) bool {
	fields := []string{
		"patches", "patchesStrategicMerge", "patchesJson6902", "images", "replacements", "components", "transformers",
	}
	return slices.ContainsFunc(fields, func(field string) bool { return len(node.Items(k, field)) > 0 })
}

// Configs returns the documents of an entry under generators or transformers, which is YAML or a file in dir.
func Configs(root *source.Root, dir, entry string) []*node.Node {
	docs := InlineConfigs(entry)
	if docs == nil {
		data, _ := root.Fork().ReadFile(filepath.Join(dir, entry)) // it may be a directory
		docs, _ = node.Parse(data)
	}
	return docs
}

// InlineConfigs returns the documents of such an entry, or nil if it is a path.
func InlineConfigs(entry string) []*node.Node {
	docs, _ := node.Parse([]byte(entry))
	if len(docs) > 0 && node.IsMap(docs[0]) {
		return docs
	}
	return nil
}

// RolloutTransformer returns the config, if such an entry is a FissionRolloutTransformer alone.
func RolloutTransformer(root *source.Root, dir, entry string) *node.Node {
	if docs := Configs(root, dir, entry); len(docs) == 1 && config.IsRolloutTransformer(docs[0]) {
		return docs[0]
	}
	return nil
}

// IsGuard reports whether an inline patch is one for the marker, which does nothing but make sure that a
// config has run.
func IsGuard(patch string) bool {
	docs, _ := node.Parse([]byte(patch))
	return len(docs) == 1 && node.Text(docs[0], "kind") == MarkerKind
}

// RenamesGenerated reports whether some kustomizations, of which each builds on the next, generate a Secret or
// ConfigMap and then change its name.
func RenamesGenerated(stack []*node.Node, kind fission.Kind, name string) bool {
	field := map[fission.Kind]string{fission.Secret: "secretGenerator", fission.ConfigMap: "configMapGenerator"}[kind]
	hasNoHash := func(options *node.Node) bool { return node.Text(options, "disableNameSuffixHash") == "true" }
	hasAffix, isHashed, isGenerated := false, true, false
	for _, k := range slices.Backward(stack) {
		for _, generator := range node.Items(k, field) {
			if node.Text(generator, "name") == name { // one that merges can turn the hash off, but not on
				isGenerated = true
				isHashed = isHashed && !hasNoHash(node.Get(k, "generatorOptions")) &&
					!hasNoHash(node.Get(generator, "options"))
			}
		}
		hasAffix = hasAffix || isGenerated && node.Text(k, "namePrefix")+node.Text(k, "nameSuffix") != ""
	}
	return isGenerated && isHashed || hasAffix
}

// SettingsFile is a file that a kustomization reads as variables or secrets.
type SettingsFile struct{ Path, Generator string }

// SettingsFiles returns those of a kustomization, or of the config of one of kustomize's own generators.
func SettingsFiles(doc *node.Node) (files []SettingsFile) {
	for _, field := range []string{"secretGenerator", "configMapGenerator"} {
		generators := slices.Clone(node.Items(doc, field))
		if strings.EqualFold(node.Text(doc, "kind"), field) {
			generators = append(generators, doc)
		}
		for _, generator := range generators {
			for _, path := range envFilesOf(generator) {
				files = append(files, SettingsFile{path, field})
			}
			for _, path := range dataFilesOf(generator) {
				if field == "secretGenerator" { // a ConfigMap's file may well be code
					files = append(files, SettingsFile{path, field})
				}
			}
		}
	}
	return files
}

func envFilesOf(generator *node.Node) (paths []string) {
	for _, file := range append(slices.Clone(node.Items(generator, "envs")), node.Get(generator, "env")) {
		if node.Text(file) != "" {
			paths = append(paths, file.Value)
		}
	}
	return paths
}

func dataFilesOf(generator *node.Node) (paths []string) {
	for _, file := range node.Items(generator, "files") { // each is a path, or key=path
		paths = append(paths, file.Value[strings.Index(file.Value, "=")+1:])
	}
	return paths
}

// List returns the items of one of kustomize's notes on an object.
func List(o fission.Object, key string) []string { return text.SplitList(o.Annotation(key)) }

var hashSuffix = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`-[245-9bcdfghkmt]{10}$`) })

// HasHashSuffix reports whether a name ends as those of kustomize's generators do.
func HasHashSuffix(name string) bool { return hashSuffix().MatchString(name) }
