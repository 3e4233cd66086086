package kustomize

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/fission-krm/fission-krm/internal/render/kustomize/kustomization"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/budget"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// view is the disk as kustomize sees it: confined to the root, with its
// kustomizations rewritten, and with files of ours that exist only in memory.
type view struct {
	// FileSystem is empty. It answers the calls that a build does not make.
	filesys.FileSystem
	ctx  context.Context
	root *source.Root

	kustomizations map[string]*types.Kustomization // by directory
	added          map[string][]byte
	// counted holds the files that have been counted against the budget, and isData those that are not YAML.
	counted, isData map[string]bool
	// showsClones lets kustomize read the remote bases that it has cloned.
	showsClones bool
	// err is the first failure of ours. kustomize takes any for a missing file.
	err error
}

func newView(ctx context.Context, root *source.Root) *view {
	return &view{
		FileSystem: filesys.MakeFsInMemory(), ctx: ctx, root: root,
		kustomizations: map[string]*types.Kustomization{}, added: map[string][]byte{}, counted: map[string]bool{},
		isData: map[string]bool{},
	}
}

// add makes a file appear in dir, and returns its name.
func (v *view) add(dir string, data []byte) string {
	name := fmt.Sprintf(".fission-krm-%d.yaml", len(v.added))
	v.added[filepath.Join(dir, name)] = data
	return name
}

// addComponent makes a Component appear in dir that adds one file, and returns its name and the file's path.
func (v *view) addComponent(dir string) (name, file string) {
	name = fmt.Sprintf(".fission-krm-%d", len(v.added))
	v.added[filepath.Join(dir, name,
		kustomization.FileNames()[0])] = []byte("{kind: Component, resources: [objects.yaml]}")
	return name, filepath.Join(dir, name, "objects.yaml")
}

// protectData renames the files of a ConfigMap or Secret that are called like a kustomization, which
// ReadFile would rewrite.
func (v *view) protectData(dir string, generators []types.GeneratorArgs) error {
	var lists [][]string
	for _, g := range generators {
		lists = append(lists, g.FileSources)
		for _, name := range g.EnvSources {
			path := filepath.Join(dir, name)
			data, _ := v.root.ReadFile(path) // kustomize reports a failure
			if err := kustomization.CheckEnvFile(data); err != nil {
				return fmt.Errorf("%s: %w", v.root.Display(path), err)
			}
			v.markData(path)
		}
	}
	for _, sources := range lists {
		for i, entry := range sources {
			key, file, hasKey := strings.Cut(entry, "=")
			if !hasKey {
				key, file = filepath.Base(entry), entry
			}
			path := filepath.Join(dir, file)
			v.markData(path)
			data, err := v.root.ReadFile(path)
			if err != nil {
				continue // kustomize reports it
			}
			if err := kustomization.CheckDataFile(data); err != nil {
				return fmt.Errorf("%s: %w", v.root.Display(path), err)
			}
			if slices.Contains(kustomization.FileNames(), filepath.Base(file)) {
				sources[i] = key + "=" + v.add(dir, data)
			}
		}
	}
	return nil
}

// markData keeps a file's bytes as they are. kustomize asks for it by its real path.
func (v *view) markData(path string) {
	target, _, _ := v.root.Resolve(path)
	v.isData[target] = true
}

// CleanedAbs implements filesys.FileSystem.
func (v *view) CleanedAbs(path string) (filesys.ConfirmedDir, string, error) {
	if v.isClone(path) {
		return filesys.MakeFsOnDisk().CleanedAbs(path)
	}
	if _, ok := v.added[path]; ok {
		return filesys.ConfirmedDir(filepath.Dir(path)), filepath.Base(path), nil
	}
	if _, ok := v.added[filepath.Join(path, kustomization.FileNames()[0])]; ok {
		return filesys.ConfirmedDir(path), "", nil
	}
	target, info, err := v.root.Resolve(path)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		v.err = cmp.Or(v.err, err)
		fallthrough
	case err != nil:
		return "", "", err
	case info.IsDir():
		return filesys.ConfirmedDir(target), "", nil
	case slices.Contains(kustomization.FileNames(), filepath.Base(path)) && v.kustomizations[filepath.Dir(path)] != nil:
		target = path // if it is a link, ReadFile must still know it for a kustomization
	}
	return filesys.ConfirmedDir(filepath.Dir(target)), filepath.Base(target), nil
}

// ReadFile implements filesys.FileSystem.
func (v *view) ReadFile(path string) ([]byte, error) {
	if data, ok := v.added[path]; ok {
		return data, v.ctx.Err()
	}
	if v.isClone(path) {
		return filesys.MakeFsOnDisk().ReadFile(path)
	}
	data, err := v.readYAML(path)
	for _, fatal := range []error{fs.ErrPermission, node.ErrAliases, node.ErrTooManyValues, budget.ErrExceeded} {
		if errors.Is(err, fatal) {
			v.err = cmp.Or(v.err, err)
		}
	}
	if err != nil || !slices.Contains(kustomization.FileNames(), filepath.Base(path)) {
		return data, err
	}
	k := v.kustomizations[filepath.Dir(path)]
	if k == nil { // it must never see one that has not been checked
		v.err = cmp.Or(v.err, fmt.Errorf("%s is not listed as a directory; "+
			"list its directory, and not a link to the file", v.root.Display(path)))
		return nil, v.err
	}
	return json.Marshal(k)
}

// readYAML returns a file that kustomize will parse, with no limit of its own on values or aliases.
func (v *view) readYAML(path string) ([]byte, error) {
	data, err := v.root.ReadFile(path)
	if err := cmp.Or(v.ctx.Err(), err); err != nil || v.isData[path] {
		return data, err
	}
	decoded, err := text.Decode(data)
	if err == nil && v.counted[path] {
		return decoded, nil
	}
	if err == nil {
		data, err = decoded, kustomization.CheckDocuments(decoded)
	}
	if err != nil {
		v.err = cmp.Or(v.err, fmt.Errorf("%s: %w", v.root.Display(path), err))
		return nil, v.err
	}
	values := node.EstimateValues(data)
	if values > node.MaxValues || bytes.Contains(data, []byte("&")) && bytes.Contains(data, []byte("*")) {
		docs, err := node.Parse(data)
		if errors.Is(err, node.ErrAliases) || errors.Is(err, node.ErrTooManyValues) {
			return nil, fmt.Errorf("%s: %w", v.root.Display(path), err)
		}
		values = max(values, node.Count(node.List(docs...)))
	}
	if err := budget.From(v.ctx).SpendValues(values); err != nil {
		return nil, fmt.Errorf("%s: %w", v.root.Display(path), err)
	}
	v.counted[path] = true
	return data, nil
}
