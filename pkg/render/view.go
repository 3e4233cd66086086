package render

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/fission-krm/fission-krm/internal/kustomization"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/text"
	"github.com/fission-krm/fission-krm/pkg/source"
)

// view is the disk as kustomize sees it: confined to the root, with its
// kustomizations rewritten, and with files of ours that exist only in memory.
type view struct {
	filesys.FileSystem
	root    *source.Root
	rewrite func(dir string, k *types.Kustomization) (*types.Kustomization, error)

	rewritten map[string]*types.Kustomization // by directory; nil while in progress
	added     map[string][]byte
	// err is the first failure of ours. kustomize takes any for a missing file.
	err error
}

func newView(root *source.Root, rewrite func(string, *types.Kustomization) (*types.Kustomization, error)) *view {
	return &view{FileSystem: filesys.MakeFsOnDisk(), root: root, rewrite: rewrite, rewritten: map[string]*types.Kustomization{}, added: map[string][]byte{}}
}

// add makes a file appear in dir, and returns its name.
func (v *view) add(dir string, data []byte) string {
	name := fmt.Sprintf(".fission-krm-%d.yaml", len(v.added))
	v.added[filepath.Join(dir, name)] = data
	return name
}

// protectData renames the files of a ConfigMap or Secret that are called like a kustomization, which ReadFile would rewrite.
func (v *view) protectData(dir string, k *types.Kustomization) {
	var lists [][]string
	for _, g := range k.ConfigMapGenerator {
		lists = append(lists, g.FileSources)
	}
	for _, g := range k.SecretGenerator {
		lists = append(lists, g.FileSources)
	}
	for _, sources := range lists {
		for i, entry := range sources {
			key, file, hasKey := strings.Cut(entry, "=")
			if !hasKey {
				key, file = filepath.Base(entry), entry
			}
			if !slices.Contains(kustomization.FileNames(), filepath.Base(file)) || !filepath.IsLocal(file) {
				continue
			}
			if data, err := v.root.ReadFile(filepath.Join(dir, file)); err == nil { // else kustomize reports it
				sources[i] = key + "=" + v.add(dir, data)
			}
		}
	}
}

// substitute shows k as the kustomization in dir, until undo is called.
func (v *view) substitute(dir string, k *types.Kustomization) (undo func()) {
	old := v.rewritten[dir]
	v.rewritten[dir] = k
	return func() { v.rewritten[dir] = old }
}

// CleanedAbs implements filesys.FileSystem.
func (v *view) CleanedAbs(path string) (filesys.ConfirmedDir, string, error) {
	if _, ok := v.added[path]; ok {
		return filesys.ConfirmedDir(filepath.Dir(path)), filepath.Base(path), nil
	}
	if _, _, err := v.root.Resolve(path); err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			v.err = cmp.Or(v.err, err)
		}
		return "", "", err
	}
	return v.FileSystem.CleanedAbs(path)
}

// ReadFile implements filesys.FileSystem.
func (v *view) ReadFile(path string) ([]byte, error) {
	if data, ok := v.added[path]; ok {
		return data, nil
	}
	data, err := v.root.ReadFile(path)
	if err != nil || !slices.Contains(kustomization.FileNames(), filepath.Base(path)) {
		return data, err
	}
	k, err := v.kustomization(filepath.Dir(path))
	if err != nil {
		v.err = cmp.Or(v.err, err)
		return nil, err
	}
	return json.Marshal(k)
}

// kustomization returns the rewritten kustomization in dir.
func (v *view) kustomization(dir string) (*types.Kustomization, error) {
	path := kustomization.Find(v.root, dir)
	switch k, seen := v.rewritten[dir]; {
	case k != nil:
		return k, nil
	case seen:
		return nil, fmt.Errorf("%s includes itself; remove the entry that leads back to it", v.root.Display(path))
	case path == "":
		return nil, fmt.Errorf("%s has no kustomization.yaml", v.root.Display(dir))
	}
	v.rewritten[dir] = nil
	data, err := v.root.ReadFile(path)
	if err != nil {
		return nil, err
	}
	k := &types.Kustomization{}
	if data, err = text.Decode(data); err == nil {
		err = k.Unmarshal(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", v.root.Display(path), err)
	}
	k.FixKustomization()
	v.rewritten[dir], err = v.rewrite(dir, k)
	return v.rewritten[dir], err
}

// refuseRemote keeps kustomize from cloning or downloading, which it would do by itself.
func (b *build) refuseRemote(dir string, k *types.Kustomization) error {
	bases := slices.Concat(k.Resources, k.Components, k.Generators, k.Transformers, k.Validators)
	files := slices.Concat(k.Crds, k.Configurations, []string{k.OpenAPI["path"]})
	for _, p := range slices.Concat(k.Patches, k.PatchesJson6902) { //nolint:staticcheck // Deprecated, but still in use.
		files = append(files, p.Path)
	}
	for _, p := range k.PatchesStrategicMerge { //nolint:staticcheck // Likewise.
		files = append(files, string(p))
	}
	for _, r := range k.Replacements {
		files = append(files, r.Path)
	}
	for _, g := range k.ConfigMapGenerator {
		files = slices.Concat(files, g.FileSources, g.EnvSources)
	}
	for _, g := range k.SecretGenerator {
		files = slices.Concat(files, g.FileSources, g.EnvSources)
	}
	for i, entry := range slices.Concat(bases, files) {
		_, info, err := b.root.Resolve(filepath.Join(dir, entry))
		if isFile := err == nil && !info.IsDir(); isDownload(entry) || i < len(bases) && isRepository(entry) && !isFile {
			return b.remoteError(dir)
		}
	}
	return nil
}

func (b *build) remoteError(dir string) error {
	return fmt.Errorf("%s refers to a remote file or base, and `render` works offline; copy it into the repository, as `kustomize localize` does", b.root.Display(kustomization.Find(b.root, dir)))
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
	isInline := strings.ContainsAny(strings.TrimSpace(entry), "\n{")
	return !isInline && !filepath.IsAbs(entry) && (strings.ContainsAny(first, ":@") || first == "github.com")
}

// downloads reports whether a builtin plugin's config names a URL where it takes files.
func downloads(doc *node.Node) bool {
	entries := slices.Concat(node.Items(doc, "paths"), node.Items(doc, "files"), node.Items(doc, "envs"), []*node.Node{node.Get(doc, "path"), node.Get(doc, "env"), node.Get(doc, "targetFilePath")})
	for _, replacement := range node.Items(doc, "replacements") {
		entries = append(entries, node.Get(replacement, "path"))
	}
	return slices.ContainsFunc(entries, func(n *node.Node) bool { return isDownload(node.Text(n)) })
}
