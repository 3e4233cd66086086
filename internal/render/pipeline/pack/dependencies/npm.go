package dependencies

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// packageJSON is what we read of one.
type packageJSON struct {
	Name                                                                  string
	Dependencies, OptionalDependencies, PeerDependencies, DevDependencies map[string]string
	PeerDependenciesMeta                                                  map[string]struct{ Optional bool }
	// Workspaces is a list of globs, or has one under packages.
	Workspaces    json.RawMessage
	PublishConfig json.RawMessage
}

// parsePackage returns as much as can be read. npm reports what is wrong with the rest.
func parsePackage(data []byte) (p packageJSON) {
	_ = json.Unmarshal(text.ToUTF8(data), &p)
	return p
}

// packageIn returns that of a directory on disk, which is empty if it has none.
func (a archive) packageIn(dir string) packageJSON {
	return parsePackage(a.read(filepath.Join(dir, "package.json")))
}

// needs returns the names of the packages that one uses when it runs.
func (p packageJSON) needs() []string {
	peers := slices.DeleteFunc(slices.Collect(maps.Keys(p.PeerDependencies)), func(name string) bool {
		return p.PeerDependenciesMeta[name].Optional
	})
	return slices.AppendSeq(slices.AppendSeq(peers, maps.Keys(p.Dependencies)), maps.Keys(p.OptionalDependencies))
}

func (p packageJSON) usesBundler() bool {
	bundlers := []string{"esbuild", "webpack", "rollup", "rolldown", "vite", "@vercel/ncc", "tsup", "parcel"}
	return slices.ContainsFunc(bundlers, func(name string) bool {
		return p.DevDependencies[name]+p.Dependencies[name] != ""
	})
}

// pathOfPackage returns the relative path that stands in place of a dependency's version, if one does.
func pathOfPackage(version string) (rel string, isPath bool) {
	for _, scheme := range []string{"file:", "link:", "portal:"} {
		if rel, isPath = strings.CutPrefix(version, scheme); isPath {
			return rel, !strings.HasPrefix(rel, "/") && !strings.HasPrefix(rel, "~")
		}
	}
	rel = strings.TrimPrefix(version, "workspace:")
	return rel, strings.HasPrefix(rel, "./") || strings.HasPrefix(rel, "../")
}

// inWorkspace returns the directory of the package of a workspace that dir gets for a dependency, or "". One that says
// where it is published is there for a builder too, unless its version asks for the workspace.
func (a archive) inWorkspace(dir, name, version string) string {
	insists := strings.HasPrefix(version, "workspace:")
	for _, top := range a.above(dir) {
		found, isMember := a.nodeWorkspaces.get(top, func() map[string]member { return a.membersOf(top) })[name]
		if isMember && version != "" && (insists || found.isLinkedByName) {
			return found.dir
		}
	}
	return ""
}

// member is a package of a workspace.
type member struct {
	dir string
	// isLinkedByName means that it stands for any version of its name, and is in no registry.
	isLinkedByName bool
}

// membersOf returns those of the workspace that a directory declares, by their names.
func (a archive) membersOf(top string) map[string]member {
	members := map[string]member{}
	ofPnpm, _ := node.Parse(a.read(filepath.Join(top, "pnpm-workspace.yaml")))
	ofNpm, _ := node.Parse(a.packageIn(top).Workspaces)
	for i, list := range append(ofPnpm, ofNpm...) {
		for _, glob := range slices.Concat(node.Items(list), node.Items(list, "packages")) {
			manifests, _ := a.disk.Glob(top, path.Join(glob.Value, "package.json")) // npm reports a bad glob
			for _, manifest := range manifests {
				if !isInstalled(manifest.Path) {
					p := parsePackage(a.read(manifest.Path))
					members[p.Name] = member{filepath.Dir(manifest.Path), i >= len(ofPnpm) && p.PublishConfig == nil}
				}
			}
		}
	}
	return members
}

// followPackage follows the dependencies in the archive's package.json that are on disk, and not in a registry.
func (s *search) followPackage(file place) {
	// npm 10 looks for a path in a dependency from node_modules. So the archive's own package.json names them all.
	paths := map[string]string{}
	s.collectPackages(file, paths)
	if len(paths) > 0 {
		s.rewritten[file.inArchive] = withVersions(s.Content(file.inArchive), paths)
		// npm would make links, and Fission refuses to load a build that has one.
		s.rewritten[".npmrc"] = string(text.ToUTF8(s.Content(".npmrc"))) + "\n" + InstallLinks + "\n"
	}
}

// collectPackages adds to paths the packages below localDir that a package.json leads to.
func (s *search) collectPackages(file place, paths map[string]string) {
	data, isTop := s.content(file), file.inArchive == s.manifest.Path
	manifest, versions := parsePackage(data), map[string]string{}
	if isTop { // a builder installs these too
		maps.Copy(versions, manifest.DevDependencies)
	}
	maps.Copy(versions, manifest.OptionalDependencies)
	maps.Copy(versions, manifest.Dependencies)
	anyVersion := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(versions)) {
		target := s.findPackage(file.join(".."), name, versions[name])
		if strings.HasPrefix(target.inArchive, localDir+"/") {
			paths[name], anyVersion[name] = "file:"+target.inArchive, "*" // with a ./ npm 11 would link it all the same
		}
		if target != (place{}) {
			s.collectPackages(target.join("package.json"), paths)
		}
	}
	if !isTop && len(anyVersion) > 0 {
		s.rewritten[file.inArchive] = withVersions(data, anyVersion)
	}
}

// withVersions returns a package.json with other versions of some dependencies. It adds those that it does not have.
func withVersions(data []byte, versions map[string]string) string {
	var manifest map[string]json.RawMessage
	_ = json.Unmarshal(text.ToUTF8(data), &manifest) // it has named a dependency, so it parses
	rest := maps.Clone(versions)
	for _, section := range []string{"devDependencies", "optionalDependencies", "dependencies"} {
		var written map[string]string
		_ = json.Unmarshal(manifest[section], &written) // it may be absent
		listed := map[string]string{}
		for name, version := range written {
			listed[name] = cmp.Or(versions[name], version)
			delete(rest, name)
		}
		if section == "dependencies" {
			maps.Copy(listed, rest)
		}
		if len(listed) > 0 {
			manifest[section], _ = json.Marshal(listed) // it is only text
		}
	}
	encoded, _ := json.MarshalIndent(manifest, "", "  ") // likewise
	return string(encoded) + "\n"
}

// InstallLinks is the line of an .npmrc that has npm copy a directory into node_modules.
const InstallLinks = "install-links=true"

// findPackage is find for a dependency. It returns the zero place for one that a registry has.
func (s *search) findPackage(dir place, name, version string) place {
	for _, local := range s.localManifests("package.json") {
		if parsePackage(s.Content(local.inArchive)).Name == name {
			return local.join("..")
		}
	}
	if rel, isPath := pathOfPackage(version); isPath {
		target, _ := s.find(dir, rel)
		return target
	}
	s.checkAbsolute(strings.TrimPrefix(version, "file:"))
	member := s.inWorkspace(dir.onDisk, name, version)
	if member == "" || s.use == BuiltByOwnCommand && s.shippedAs(member, "") != "" {
		return place{}
	}
	return s.advise(member)
}

// LinkedByNpm returns a dependency of an archive's package.json that is a directory in it, or "".
func LinkedByNpm(tree *source.Tree) string {
	manifest := parsePackage(tree.Content("package.json"))
	for _, name := range slices.Sorted(maps.Keys(manifest.Dependencies)) {
		rel, isPath := pathOfPackage(manifest.Dependencies[name])
		if isPath && tree.Entry(place{}.join(rel+"/package.json").inArchive) != nil {
			return name
		}
	}
	return ""
}
