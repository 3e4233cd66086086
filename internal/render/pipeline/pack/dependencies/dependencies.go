// Package dependencies finds what code needs from outside its archive, and gives the `add` that ships it.
//
// A deployment needs what Node and Python find installed around it. Source needs the files and directories that its
// package.json, requirements.txt or go.mod names. Those go below localDir, and the archive's copy of the manifest is
// pointed there, so that the one on disk goes on working. That is the only change ever made to a file's bytes. It
// follows from the archive alone, and so is the same wherever that is made.
package dependencies

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// localDir is where an archive has the parts of its source that lie outside it on disk.
const localDir = "_local"

// Use says what becomes of an archive.
type Use int

// The uses.
const (
	// Run is for a deployment.
	Run Use = iota
	// Built is for source that its Environment's own command builds.
	Built
	// BuiltByOwnCommand is for source that has a buildcmd, which may move its files about.
	BuiltByOwnCommand
)

// Project is the files around the archives of one config. It is safe for concurrent use.
type Project struct {
	// disk reads what no archive depends on.
	disk *source.Root
	// These are by the directory that declares the workspace, which all its functions would else read again.
	nodeWorkspaces memo[map[string]member]
	goWorkspaces   memo[map[string]string]
}

// NewProject returns the project in a root.
func NewProject(root *source.Root) *Project {
	p := &Project{disk: root.Fork()}
	p.disk.OnRead = nil
	return p
}

type memo[Value any] struct {
	mu     sync.Mutex
	values map[string]Value
}

func (m *memo[Value]) get(key string, compute func() Value) Value {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil {
		m.values = map[string]Value{}
	}
	if _, isKnown := m.values[key]; !isKnown {
		m.values[key] = compute()
	}
	return m.values[key]
}

// archive is a tree while its dependencies are followed.
type archive struct {
	*Project
	*source.Tree
	use Use
}

// Follow fails for a dependency that an archive lacks, and points its manifests at those below localDir.
func (p *Project) Follow(tree *source.Tree, use Use) error {
	a := archive{p, tree, use}
	if use == Run {
		return errors.Join(a.checkNodeModules(), a.checkEditables())
	}
	return errors.Join(a.checkNodeModules(), a.follow("package.json", (*search).followPackage),
		a.follow("requirements.txt", (*search).followRequirements), a.follow("go.mod", (*search).followModule))
}

// read returns nothing for a file that is not there, and so names no dependency.
func (a archive) read(onDisk string) []byte {
	data, _ := a.disk.ReadFile(onDisk)
	return text.ToUTF8(data)
}

func (a archive) has(inArchive string) bool {
	return a.Entry(inArchive) != nil || len(a.Below(inArchive)) > 0
}

// above returns the directories above one, as far as the root reaches, the nearest first.
func (a archive) above(dir string) (dirs []string) {
	for dir != filepath.Dir(dir) && a.disk.Holds(filepath.Dir(dir)) {
		dir = filepath.Dir(dir)
		dirs = append(dirs, dir)
	}
	return dirs
}

// addition is an entry for a config's `add`.
type addition struct {
	// from is absolute.
	from, to         string
	isFile           bool
	include, exclude []string
}

// adviseAdding words additions as a setting, for the config that has a part.
func adviseAdding(part *source.Filter, additions []addition) string {
	var entries []string
	for _, add := range additions {
		field := "dir"
		if add.isFile {
			field = "file"
		}
		entry := fmt.Sprintf("{%s: %q, to: %q", field, relative(part.ConfigDir, add.from), add.to)
		if len(add.include) > 0 {
			entry += ", include: " + text.QuotedList(add.include)
		}
		if len(add.exclude) > 0 {
			entry += ", exclude: " + text.QuotedList(add.exclude)
		}
		entries = append(entries, entry+"}")
	}
	advice := "ship that with `add: [" + strings.Join(entries, ", ") + "]`, after any entries that it has"
	if part.IsOfSpecs {
		return "a spec cannot add it, so declare this function in fission.yaml, and " + advice
	}
	return advice
}

// unchecked follows the path of a manifest under `allow`. The path alone would let a password in it through too.
const unchecked = ":dependencies"

func adviseAllowing(part *source.Filter, manifest string) string {
	return "If it can do without, write " + part.Setting("allow", part.Pattern(manifest+unchecked))
}

// relative returns the slash-separated way from dir to target, which are both absolute or both in the archive.
func relative(dir, target string) string {
	rel, _ := filepath.Rel(dir, target)
	return filepath.ToSlash(rel)
}

// place is a file or directory that the archive has, or is advised to get.
type place struct{ inArchive, onDisk string }

func (p place) join(rel string) place {
	return place{path.Join(p.inArchive, rel), filepath.Join(p.onDisk, filepath.FromSlash(rel))}
}
