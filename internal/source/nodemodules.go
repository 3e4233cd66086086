package source

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/text"
)

// Node looks for a package's dependencies from where the package really is. Links are stored as copies, so a
// workspace's or pnpm's package loses its place, and with that what was installed around it.

// nodePackage is a directory of an archive whose dependencies may have been installed elsewhere.
type nodePackage struct {
	// path is in the archive, rel in the part, and realDir on disk.
	path, rel, realDir string
	filter             *filter
}

// noteNodePackage remembers a directory that the walk enters through a link in node_modules.
func (s *selection) noteNodePackage(part Part, f *filter, link place) {
	if strings.Contains(link.rel, "node_modules/") && !strings.Contains(link.rel, "/.pnpm/") {
		s.nodePackages = append(s.nodePackages, nodePackage{path.Join(part.To, link.rel), link.rel, link.target, f})
	}
}

// checkNodeModules fails for a package that finds a dependency on disk, and would not find the same in the archive.
// The entries must be sorted.
func (s *selection) checkNodeModules(spec Spec) {
	if own, hasModules := s.firstBelow("node_modules"); hasModules && !spec.IsBuilt && own.filter.realDir != "" {
		s.nodePackages = append(s.nodePackages, nodePackage{".", "package.json", own.filter.realDir, own.filter})
	}
	const enough = 3
	before := len(s.errs)
	for _, p := range s.nodePackages {
		if p.filter.allows(p.rel, p.path != ".") {
			continue
		}
		for _, name := range s.dependenciesOf(p.realDir) {
			installed := s.findInstalled(p.realDir, name)
			isLeftOutOnPurpose := p.path == "." && within(p.realDir, installed)
			if installed != "" && !isLeftOutOnPurpose && !s.ships(p.path, name, installed) &&
				len(s.errs) < before+enough {
				s.fail(s.lostModuleError(p, name, installed))
			}
		}
	}
}

func (s *selection) lostModuleError(p nodePackage, name, installed string) error {
	fix := fmt.Sprintf("ship it with `add: [{dir: %q, to: %q}]`", s.root.Display(installed),
		path.Join(p.path, "node_modules", name))
	if isOfPnpm(p.realDir) {
		fix = "install with `pnpm install --node-linker=hoisted`"
	}
	return fmt.Errorf("%s needs %s, which it finds in %s, and would not find in the archive; %s, or bundle the code. "+
		"If it can do without, write %s", s.root.Display(p.realDir), name, s.root.Display(installed), fix,
		p.filter.setting("allow", p.filter.pattern(p.rel)))
}

func isOfPnpm(dir string) bool { return strings.Contains(filepath.ToSlash(dir), "/.pnpm/") }

// dependenciesOf returns those of a package.json that Node could read, and those that pnpm has put beside the package.
func (s *selection) dependenciesOf(dir string) (names []string) {
	var manifest struct{ Dependencies, PeerDependencies map[string]json.RawMessage }
	if json.Unmarshal(text.ToUTF8(s.manifestIn(dir)), &manifest) == nil {
		names = slices.AppendSeq(slices.Collect(maps.Keys(manifest.Dependencies)), maps.Keys(manifest.PeerDependencies))
	}
	if parent := filepath.Dir(dir); isOfPnpm(dir) && filepath.Base(parent) == "node_modules" {
		siblings, _ := s.root.list(parent)
		for _, sibling := range siblings {
			if name := sibling.Name(); name != filepath.Base(dir) && !strings.ContainsAny(name[:1], ".@") {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return !filepath.IsLocal(name) })
}

func (s *selection) manifestIn(dir string) []byte {
	if manifest, err := s.root.Fork().file(filepath.Join(dir, "package.json")); err == nil {
		return manifest.held()
	}
	return nil
}

// findInstalled returns the directory that Node would find on disk for a module, from the real directory dir.
func (s *selection) findInstalled(dir, name string) string {
	for ; within(s.root.dir, dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		module := filepath.Join(dir, "node_modules", filepath.FromSlash(name))
		if _, err := s.root.store.realPath(module); err == nil {
			return module
		}
	}
	return ""
}

// ships reports whether Node would find the installed release of a module in the archive, from its directory dir.
func (s *selection) ships(dir, name, installed string) bool {
	for ; ; dir = path.Dir(dir) {
		module := path.Join(dir, "node_modules", name)
		if _, isThere := s.firstBelow(module); isThere {
			return bytes.Equal(s.Content(module+"/package.json"), s.manifestIn(installed))
		}
		if dir == "." {
			return false
		}
	}
}

func (t *Tree) firstBelow(dir string) (entry, bool) {
	if i, _ := t.search(dir + "/"); i < len(t.entries) && strings.HasPrefix(t.entries[i].path, dir+"/") {
		return t.entries[i], true
	}
	return entry{}, false
}
