package pack

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/git"
	"github.com/fission-krm/fission-krm/internal/source"
	"github.com/fission-krm/fission-krm/internal/text"
)

// Node looks for a package's dependencies from where the package really is. Links are stored as copies, so a
// workspace's or pnpm's package loses its place, and with that what was installed around it.

// modules checks the node_modules of one archive.
type modules struct {
	*source.Tree
	// probe reads what the archive does not depend on.
	probe *source.Root
}

// checkNodeModules fails for a package that finds a dependency on disk, and would not find the same in the archive.
func checkNodeModules(tree *source.Tree, isBuilt bool) error {
	packages := slices.DeleteFunc(slices.Clone(tree.Links()), func(link source.Directory) bool {
		return !strings.Contains(link.InPart, "node_modules/") || strings.Contains(link.InPart, "/.pnpm/")
	})
	own := tree.FirstBelow("node_modules")
	if own != nil && !isBuilt && own.Filter.RealDir != "" {
		top := source.Directory{Path: ".", InPart: "package.json", RealDir: own.Filter.RealDir, Filter: own.Filter}
		packages = append(packages, top)
	}
	s := modules{tree, tree.Root().Fork()}
	s.probe.OnRead = nil
	const enough = 3
	var errs []error
	for _, p := range packages {
		if p.Filter.Allows(p.InPart, p.Path != ".") {
			continue
		}
		for _, name := range s.dependenciesOf(p.RealDir) {
			installed := s.findInstalled(p.RealDir, name)
			isLeftOutOnPurpose := p.Path == "." && git.Within(p.RealDir, installed)
			if installed != "" && !isLeftOutOnPurpose && !s.ships(p.Path, name, installed) && len(errs) < enough {
				errs = append(errs, s.lostModuleError(p, name, installed))
			}
		}
	}
	return errors.Join(errs...)
}

func (s modules) manifestIn(dir string) []byte {
	manifest, _ := s.probe.ReadFile(filepath.Join(dir, "package.json")) // without one, it has no dependencies
	return manifest
}

func (s modules) lostModuleError(p source.Directory, name, installed string) error {
	fix := fmt.Sprintf("ship it with `add: [{dir: %q, to: %q}]`", s.probe.Display(installed),
		path.Join(p.Path, "node_modules", name))
	if isOfPnpm(p.RealDir) {
		fix = "install with `pnpm install --node-linker=hoisted`"
	}
	return fmt.Errorf("%s needs %s, which it finds in %s, and would not find in the archive; %s, or bundle the code. "+
		"If it can do without, write %s", s.probe.Display(p.RealDir), name, s.probe.Display(installed), fix,
		p.Filter.Setting("allow", p.Filter.Pattern(p.InPart)))
}

func isOfPnpm(dir string) bool { return strings.Contains(filepath.ToSlash(dir), "/.pnpm/") }

// dependenciesOf returns those of a package.json that Node could read, and those that pnpm has put beside the package.
func (s modules) dependenciesOf(dir string) (names []string) {
	var manifest struct{ Dependencies, PeerDependencies map[string]json.RawMessage }
	if json.Unmarshal(text.ToUTF8(s.manifestIn(dir)), &manifest) == nil {
		names = slices.AppendSeq(slices.Collect(maps.Keys(manifest.Dependencies)), maps.Keys(manifest.PeerDependencies))
	}
	parent := filepath.Dir(dir)
	if isOfPnpm(dir) && filepath.Base(parent) == "node_modules" {
		siblings, _ := s.probe.List(parent)
		for _, sibling := range siblings {
			name := sibling.Name()
			if name != filepath.Base(dir) && !strings.ContainsAny(name[:1], ".@") {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return !filepath.IsLocal(name) })
}

// findInstalled returns the directory that Node would find on disk for a module, from the real directory dir.
func (s modules) findInstalled(dir, name string) string {
	for ; s.probe.Holds(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		module := filepath.Join(dir, "node_modules", filepath.FromSlash(name))
		if _, _, err := s.probe.Resolve(module); err == nil {
			return module
		}
	}
	return ""
}

// ships reports whether Node would find the installed release of a module in the archive, from its directory dir.
func (s modules) ships(dir, name, installed string) bool {
	for ; ; dir = path.Dir(dir) {
		module := path.Join(dir, "node_modules", name)
		if s.FirstBelow(module) != nil {
			return bytes.Equal(s.Content(module+"/package.json"), s.manifestIn(installed))
		}
		if dir == "." {
			return false
		}
	}
}
