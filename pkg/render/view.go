package render

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/fission-krm/fission-krm/internal/leaf/node"
	"github.com/fission-krm/fission-krm/internal/leaf/text"
	"github.com/fission-krm/fission-krm/internal/rules/kustomization"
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
	if errors.Is(err, fs.ErrPermission) {
		v.err = cmp.Or(v.err, err)
	}
	if bytes.Contains(data, []byte("&")) && bytes.Contains(data, []byte("*")) { // kustomize expands aliases without a limit
		if _, err := node.Parse(data); errors.Is(err, node.ErrAliases) {
			v.err = cmp.Or(v.err, fmt.Errorf("%s: %w", v.root.Display(path), err))
			return nil, err
		}
	}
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
