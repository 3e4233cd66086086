package dependencies

import (
	"bytes"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/fission-krm/fission-krm/internal/render/git"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Node looks for a package's dependencies from where the package really is, and in each directory above. An archive
// has nothing above it, and stores links as copies. So it loses what a workspace has hoisted, and what pnpm has put
// beside a package.

// module is a Node package that the archive has, or is advised to get.
type module struct {
	// place has its real directory.
	place
	// part has the package, or the one that has led to it. manifest is the path in that part which `allow` may name.
	part     *source.Filter
	manifest string
	// isInPlace means that it ships from the archive's own directory, with all that the user has left around it.
	isInPlace bool
}

// installation works out what an archive needs, for Node to find in it what it finds on disk.
type installation struct {
	archive
	// planned has the real directory of each package that is advised, by its path in the archive.
	planned   map[string]string
	additions []addition
	// first is the package that was first seen to lack one, which lacks names.
	first module
	lacks []string
}

func (a archive) checkNodeModules() error {
	in := &installation{archive: a, planned: map[string]string{}}
	const enough = 10_000 // packages that need other releases of each other would nest for ever
	queue := a.shippedModules()
	for i := 0; i < len(queue) && len(in.planned) < enough; i++ {
		for _, name := range a.needsOf(queue[i]) {
			if next, isNew := in.provide(queue[i], name); isNew {
				queue = append(queue, next)
			}
		}
	}
	if len(in.additions) == 0 {
		return nil
	}
	orElse := "or bundle the code"
	if slices.ContainsFunc(slices.Collect(maps.Values(in.planned)), isOfPnpm) {
		orElse = "or for a line that outlasts an upgrade, first install with `pnpm install --node-linker=hoisted`"
	}
	return fmt.Errorf("%s needs %s, which it finds on disk, and would not find in the archive; %s, %s. %s",
		a.disk.Display(in.first.onDisk), text.List(in.lacks), adviseAdding(in.first.part, in.additions), orElse,
		adviseAllowing(in.first.part, in.first.manifest))
}

var modulePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(^|/)node_modules/(@[^/]+/)?[^/.@][^/]*$`)
})

// shippedModules returns the packages of the archive that may have lost a dependency, the project's own first.
func (a archive) shippedModules() []module {
	var own, installed []module
	isSeen, isHoisted := map[string]bool{}, map[*source.Filter]bool{}
	add := func(list *[]module, m module) {
		isAllowed := m.part.Allows(m.manifest+unchecked, false) || m.part.Allows(m.manifest, false)
		if !isSeen[m.inArchive] && !isAllowed && !strings.Contains(m.inArchive, "/.pnpm/") {
			*list, isSeen[m.inArchive] = append(*list, m), true
		}
	}
	for _, link := range a.Links() {
		if modulePattern().MatchString(link.Path) {
			add(&installed, module{place{link.Path, link.RealDir}, link.Filter, link.InPart + "/package.json", false})
		}
	}
	for _, e := range a.Below("") {
		part, isManifest := e.Filter, strings.HasSuffix(e.Path, "package.json")
		if a.use != Run || part.RealDir == "" || !isManifest && (part.IsAdded || isSeen["."] || !isScript(e.Path)) {
			continue
		}
		if _, isKnown := isHoisted[part]; !isKnown {
			isHoisted[part] = part.IsAdded || slices.ContainsFunc(a.above(part.RealDir), func(dir string) bool {
				return a.Root().Has(dir, "node_modules")
			})
		}
		here := place{path.Dir(e.Path), filepath.Dir(e.RealPath())}
		isInPlace := !part.IsAdded && here.onDisk == filepath.Join(part.RealDir, path.Dir(e.InPart))
		switch {
		case !isManifest && isHoisted[part] && !strings.Contains(e.Path, "node_modules/"):
			top := path.Clean("./" + strings.TrimSuffix(e.Path, e.InPart))
			add(&own, module{place{top, part.RealDir}, part, "package.json", true})
		case path.Base(e.Path) != "package.json":
		case modulePattern().MatchString(here.inArchive) && (isHoisted[part] || !isInPlace):
			add(&installed, module{here, part, e.InPart, isInPlace})
		case e.InPart == "package.json" && !strings.Contains(e.Path, "node_modules/"):
			add(&own, module{here, part, e.InPart, true})
		}
	}
	return append(own, installed...)
}

func isScript(name string) bool {
	return strings.HasSuffix(name, ".js") || strings.HasSuffix(name, ".mjs") || strings.HasSuffix(name, ".cjs")
}

func isOfPnpm(dir string) bool { return strings.Contains(filepath.ToSlash(dir), "/.pnpm/") }

// needsOf returns the names of the packages that one needs to run.
func (a archive) needsOf(m module) (names []string) {
	if manifest := a.packageIn(m.onDisk); strings.Contains(m.inArchive, "node_modules/") {
		names = append(manifest.needs(), a.siblingsByPnpm(m.onDisk)...)
	} else {
		names = a.needsOfOwnCode(m, manifest)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return !filepath.IsLocal(name) })
}

// siblingsByPnpm returns the packages that pnpm has put beside the one in dir, which are only those that it needs.
func (a archive) siblingsByPnpm(dir string) (names []string) {
	parent := filepath.Dir(dir)
	if !isOfPnpm(dir) || filepath.Base(parent) != "node_modules" {
		return nil
	}
	siblings, _ := a.disk.List(parent) // one that cannot be read names none
	for _, sibling := range siblings {
		if name := sibling.Name(); name != filepath.Base(dir) && !strings.ContainsAny(name[:1], ".@") {
			names = append(names, name)
		}
	}
	return names
}

var importPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\b(?:require\s*\(|import\s*\(?|from)\s*["']((?:@[\w.-]+/)?\w[\w.-]*)[/"']`)
})

// needsOfOwnCode adds what the code imports, if only a package.json above it declares that. A bundle has its
// dependencies inside, so for one only the imports count.
func (a archive) needsOfOwnCode(m module, own packageJSON) (needs []string) {
	var mayNeed []string
	isBundled := own.usesBundler()
	for _, dir := range a.above(m.onDisk) {
		if a.Root().Has(dir, "package.json") {
			outer := a.packageIn(dir)
			mayNeed, isBundled = append(mayNeed, outer.needs()...), isBundled || outer.usesBundler()
		}
	}
	if isBundled {
		mayNeed = append(mayNeed, own.needs()...)
	} else {
		needs = own.needs()
	}
	for _, e := range a.Below(m.inArchive) {
		if len(mayNeed) == 0 || !isScript(e.Path) || strings.Contains(e.Path, "node_modules/") {
			continue
		}
		for _, match := range importPattern().FindAllSubmatch(a.Content(e.Path), -1) {
			if slices.Contains(mayNeed, string(match[1])) {
				needs = append(needs, string(match[1]))
			}
		}
	}
	return needs
}

// findInstalled returns the directory at which Node would find a package on disk, from the real directory dir. For one
// that is not installed, it returns the directory that package.json names, if any.
func (a archive) findInstalled(dir, name string) (found, realDir string) {
	for _, from := range append([]string{dir}, a.above(dir)...) {
		found = filepath.Join(from, "node_modules", filepath.FromSlash(name))
		if realDir, _, err := a.disk.Resolve(found); err == nil {
			return found, realDir
		}
	}
	wanted := a.packageIn(dir).Dependencies[name]
	if rel, isPath := pathOfPackage(wanted); isPath {
		found = filepath.Join(dir, filepath.FromSlash(rel))
	} else {
		found = a.inWorkspace(dir, name, wanted)
	}
	if realDir, info, err := a.disk.Resolve(found); found != "" && err == nil && info.IsDir() {
		return found, realDir
	}
	return "", ""
}

// provide sees to it that a package finds another. It returns that, if this has added it to the archive.
func (in *installation) provide(m module, name string) (_ module, isNew bool) {
	found, realDir := in.findInstalled(m.onDisk, name)
	if found == "" || in.isLeftOutOnPurpose(m, found) {
		return m, false
	}
	next := module{place{path.Join(m.inArchive, "node_modules", name), realDir}, m.part, m.manifest, false}
	if in.comesWith(m, found) {
		_, isKnown := in.planned[next.inArchive]
		in.planned[next.inArchive] = realDir
		return next, !isKnown
	}
	switch at, isTheSame := in.findInArchive(m.inArchive, name, realDir); {
	case isTheSame || at == next.inArchive:
		return m, false
	case at == "":
		next.inArchive = path.Join("node_modules", name)
	}
	if len(in.additions) == 0 {
		in.first = m
	}
	if m == in.first {
		in.lacks = append(in.lacks, name)
	}
	in.planned[next.inArchive] = realDir
	in.add(found, next, name)
	return next, true
}

func (in *installation) isLeftOutOnPurpose(m module, found string) bool {
	dir := m.part.RealDir
	return git.Within(dir, found) && (m.isInPlace || m.part.Excludes(relative(dir, found)))
}

// comesWith reports whether a package is inside one that is advised, and so ships with it.
func (in *installation) comesWith(m module, found string) bool {
	return in.planned[m.inArchive] != "" && isInstalled(m.onDisk) && git.Within(m.onDisk, found)
}

// isInstalled is false for the real directory of a package of the workspace.
func isInstalled(dir string) bool { return strings.Contains(filepath.ToSlash(dir), "/node_modules/") }

// findInArchive returns where Node would find a package from a directory of the archive, and whether that is the
// release in the real directory installed.
func (in *installation) findInArchive(dir, name, installed string) (at string, isTheSame bool) {
	wanted := in.read(filepath.Join(installed, "package.json"))
	for ; ; dir = path.Dir(dir) {
		at = path.Join(dir, "node_modules", name)
		if planned := in.planned[at]; planned != "" {
			return at, bytes.Equal(in.read(filepath.Join(planned, "package.json")), wanted)
		}
		if in.has(at) {
			return at, bytes.Equal(text.ToUTF8(in.Content(at+"/package.json")), wanted)
		}
		if dir == "." {
			return "", false
		}
	}
}

// add advises a package. All those of one node_modules share an entry.
func (in *installation) add(found string, m module, name string) {
	if !isInstalled(m.onDisk) { // what is installed in it may be for its tests
		in.additions = append(in.additions,
			addition{from: m.onDisk, to: m.inArchive, exclude: []string{"node_modules/"}})
		return
	}
	suffix := string(filepath.Separator) + filepath.FromSlash(name)
	shared := addition{from: strings.TrimSuffix(found, suffix), to: strings.TrimSuffix(m.inArchive, "/"+name)}
	i := slices.IndexFunc(in.additions, func(add addition) bool {
		return add.from == shared.from && add.to == shared.to
	})
	if i < 0 {
		i, in.additions = len(in.additions), append(in.additions, shared)
	}
	in.additions[i].include = append(in.additions[i].include, name)
}
