package render

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/fold"
	"github.com/fission-krm/fission-krm/internal/render/krm"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

const (
	// outputHeader marks the files of an output directory as ours to replace.
	outputHeader      = source.GeneratedHeader + " Do not edit; run `fission-krm render -o` again.\n"
	kustomizationFile = "kustomization.yaml"
	referencesFile    = "fission-references.yaml"
	standInsFile      = "stand-ins.yaml"
)

// RolloutDir is the one directory of a folded result.
const RolloutDir = "rollout"

// outputDirs returns every directory that may hold files of ours. Stored output may have the last two.
func outputDirs() []string {
	return []string{RolloutDir, string(fission.Build), string(fission.Serve), "check", "live"}
}

// parts returns the objects of each directory.
func (r *Result) parts() (map[string][]fission.Object, error) {
	if r.IsFolded() {
		standIns, err := fold.StandIns(r.Objects)
		return map[string][]fission.Object{RolloutDir: slices.Concat(r.Objects, standIns)}, err
	}
	build, serve := fission.Split(r.Objects)
	return map[string][]fission.Object{string(fission.Build): build, string(fission.Serve): serve}, nil
}

// Files returns the result as a directory, by slash-separated path: a
// kustomization for the rollouts or for each stage, and one on top of them. Files go by logical
// name, so that an edit shows as a change and not as a rename.
func (r *Result) Files() (map[string][]byte, error) {
	parts, partsErr := r.parts()
	held, err := fold.Unfold(r.Objects)
	if err := cmp.Or(partsErr, err); err != nil {
		return nil, err
	}
	// With the references, what Flux or an overlay adds reaches nested namespaces and the inside of a rollout too.
	references := fission.KustomizeConfigOf(slices.Concat(r.Objects, held), r.version())
	_, references, _ = bytes.Cut(references, []byte("\n\n")) // its header
	files := map[string][]byte{}
	add := func(name string, data []byte, err error) error {
		files[name] = append([]byte(outputHeader), data...)
		return err
	}
	var errs []error
	dirs := slices.Sorted(maps.Keys(parts))
	for _, stage := range dirs {
		var names []string
		byName := map[string][]fission.Object{}
		for _, o := range parts[stage] {
			name := krm.FileName(o)
			if fold.IsStandIn(o) {
				name = standInsFile
			}
			byName[name] = append(byName[name], o)
			if len(byName[name]) == 1 {
				names = append(names, name)
			}
		}
		for _, name := range names {
			var data bytes.Buffer
			err := r.WriteYAML(&data, byName[name])
			errs = append(errs, add(path.Join(stage, name), data.Bytes(), err))
		}
		data, err := kustomizationOf(names, node.Strings(referencesFile))
		errs = append(errs, add(path.Join(stage, kustomizationFile), data, err),
			add(path.Join(stage, referencesFile), references, nil))
	}
	data, err := kustomizationOf(dirs, nil)
	return files, errors.Join(append(errs, add(kustomizationFile, data, err))...)
}

func kustomizationOf(resources []string, configurations *node.Node) ([]byte, error) {
	return node.Encode(node.Map(
		node.S("apiVersion", "kustomize.config.k8s.io/v1beta1"), node.S("kind", "Kustomization"),
		node.F("configurations", configurations), node.F("resources", node.Strings(resources...)),
	))
}

// Change is a difference between a result and an output directory.
type Change struct {
	// Path is slash-separated, and relative to the directory.
	Path string
	// Action is "add", "update" or "remove".
	Action string
}

// Compare returns what WriteDir would change. It fails if another project, or a file that is not ours, is in the way.
func Compare(dir string, files map[string][]byte) ([]Change, error) {
	existing, foreign, err := readOutput(dir)
	if err != nil {
		return nil, err
	}
	if inTheWay := slices.DeleteFunc(foreign, func(name string) bool { return files[name] == nil }); len(inTheWay) > 0 {
		return nil, fmt.Errorf("%s holds files that `render -o` did not write: %s; "+
			"move them away, or choose another directory", dir, text.List(inTheWay))
	}
	if err := checkOwner(dir, existing, files); err != nil {
		return nil, err
	}
	var changes []Change
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if old, ok := existing[name]; !ok {
			changes = append(changes, Change{name, "add"})
		} else if !bytes.Equal(old, files[name]) {
			changes = append(changes, Change{name, "update"})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(existing)) {
		if files[name] == nil {
			changes = append(changes, Change{name, "remove"})
		}
	}
	return changes, nil
}

// readOutput returns the files of ours in an output directory, and the names of the others.
func readOutput(dir string) (ours map[string][]byte, foreign []string, err error) {
	ours = map[string][]byte{}
	names := []string{kustomizationFile}
	for _, stage := range outputDirs() {
		stageDir := filepath.Join(dir, stage)
		if info, err := os.Lstat(stageDir); err == nil && !info.IsDir() {
			foreign = append(foreign, path.Join(stage, kustomizationFile)) // in the way only if the project needs it
			continue
		}
		entries, err := os.ReadDir(stageDir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, nil, err
		}
		for _, e := range entries {
			names = append(names, path.Join(stage, e.Name()))
		}
	}
	for _, name := range names {
		info, err := os.Lstat(filepath.Join(dir, name))
		var data []byte
		if err == nil && info.Mode().IsRegular() && strings.HasSuffix(name, ".yaml") {
			data, err = os.ReadFile(filepath.Join(dir, name))
			data, _ = text.Decode(data) // as Git may check it out. What is not text is not ours
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, nil, err
		case bytes.HasPrefix(data, []byte(outputHeader)):
			ours[name] = data
		default:
			foreign = append(foreign, name)
		}
	}
	return ours, foreign, nil
}

// ReadDir returns the files of a directory that WriteDir wrote, or nothing if it is another kind of directory.
func ReadDir(dir string) map[string][]byte {
	ours, _, err := readOutput(dir)
	if err == nil && ours[kustomizationFile] != nil && !isUnfinished(ours) {
		return ours
	}
	return nil
}

func isUnfinished(files map[string][]byte) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(files)), func(data []byte) bool {
		return string(data) == unfinishedStage
	})
}
