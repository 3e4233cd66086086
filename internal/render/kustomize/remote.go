package kustomize

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// keepLocal keeps kustomize from cloning or downloading, which it would do by itself, unless that is enabled.
func (b *build) keepLocal(dir string, k *types.Kustomization) error {
	files := slices.Concat(k.Crds, k.Configurations, []string{k.OpenAPI["path"]})
	//nolint:staticcheck // Deprecated, but still in use.
	for _, p := range slices.Concat(k.Patches, k.PatchesJson6902) {
		files = append(files, p.Path)
	}
	for _, p := range k.PatchesStrategicMerge { //nolint:staticcheck // Likewise.
		files = append(files, string(p))
	}
	for _, r := range k.Replacements {
		files = append(files, r.Path)
	}
	for _, g := range dataGenerators(k) {
		files = slices.Concat(files, g.FileSources, g.EnvSources)
	}
	for _, chart := range k.HelmCharts {
		files = append(files, chart.ValuesFile)
	}
	if slices.ContainsFunc(files, isDownload) {
		if err := b.allowRemote(dir); err != nil {
			return err
		}
	}
	plugins := slices.DeleteFunc(slices.Concat(k.Generators, k.Transformers, k.Validators), isInline)
	for _, entries := range [][]string{k.Resources, k.Components, plugins} {
		for i, entry := range entries {
			if !isRepository(entry) && !isDownload(entry) {
				continue
			}
			_, info, err := b.Root.Resolve(filepath.Join(dir, entry))
			if err != nil || info.IsDir() ||
				isDownload(entry) {
				if err := b.allowRemote(dir); err != nil {
					return err
				}
				continue
			}
			entries[i] = "./" + entry // or kustomize would try Git if it cannot parse the file
		}
	}
	return nil
}

func (b *build) allowRemote(dir string) error {
	b.hasRemote = true
	if b.EnableRemote {
		return nil
	}
	return fmt.Errorf("%s refers to a remote file or base, and `render` works offline; "+
		"pass --enable-remote, or copy it into the repository, as `kustomize localize` "+
		"does", b.Root.Display(kustomization.Find(b.Root, dir)))
}

// isDownload reports whether an entry is a URL, perhaps after "key=".
func isDownload(entry string) bool {
	_, value, _ := strings.Cut(entry, "=")
	return slices.ContainsFunc([]string{entry, value}, func(s string) bool {
		u, err := url.Parse(s)
		return err == nil && (u.Scheme == "http" || u.Scheme == "https")
	})
}

// isRepository reports whether kustomize could take an entry for a Git URL.
func isRepository(entry string) bool {
	first, _, _ := strings.Cut(strings.ToLower(entry), "/")
	return !filepath.IsAbs(entry) && (strings.ContainsAny(first, ":@") || first == "github.com")
}

// downloads reports whether a builtin plugin's config names a URL where it takes files.
func downloads(doc *node.Node) bool {
	entries := slices.Concat(node.Items(doc, "paths"), node.Items(doc, "files"), node.Items(doc, "envs"), []*node.Node{
		node.Get(doc, "path"), node.Get(doc, "env"), node.Get(doc, "targetFilePath"),
	})
	for _, replacement := range node.Items(doc, "replacements") {
		entries = append(entries, node.Get(replacement, "path"))
	}
	return slices.ContainsFunc(entries, func(n *node.Node) bool { return isDownload(node.Text(n)) })
}

// isClone reports whether a path is in a directory that kustomize has cloned a remote base into.
func (v *view) isClone(path string) bool {
	if !v.showsClones {
		return false
	}
	temporary, err := filepath.EvalSymlinks(os.TempDir())
	clones := filepath.Join(temporary, "kustomize-")
	return err == nil && strings.HasPrefix(filepath.Clean(path), clones) && !strings.HasPrefix(v.root.Base(), clones)
}

// RemoveAll implements filesys.FileSystem. A build removes only its clones.
func (v *view) RemoveAll(path string) error {
	if !v.isClone(path) {
		return nil
	}
	return os.RemoveAll(path)
}
