package dependencies

import (
	"go/parser"
	"go/token"
	"go/version"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	gomodule "golang.org/x/mod/module"
	"golang.org/x/mod/semver"

	"github.com/fission-krm/fission-krm/internal/render/source"
)

// followModule follows the modules that a go.mod replaces with directories, and those that only a go.work supplies.
func (s *search) followModule(file place) {
	mod, err := modfile.Parse("go.mod", s.content(file), nil)
	isVendored := s.has("vendor/modules.txt")
	// The go command words its own errors. Fission's build command downloads all modules even if they are vendored.
	if err != nil || mod.Module == nil || isVendored && s.use == BuiltByOwnCommand {
		return
	}
	isLinked := s.linkModules(mod)
	dir := file.join("..")
	for _, r := range mod.Replace {
		switch {
		case isLinked[r.Old.Path] || requiredVersion(mod, r.Old.Path) == "":
		case isRelative(r.New):
			s.find(dir, r.New.Path)
		default:
			s.checkAbsolute(r.New.Path)
		}
	}
	workspace := s.workspaceOf(dir.onDisk)
	if len(workspace) == 0 {
		return
	}
	needed := append(importsOf(s.Tree), requirementsOf(mod)...)
	for i := 0; i < len(needed); i++ {
		name := moduleOf(needed[i], workspace)
		isReplaced := slices.ContainsFunc(mod.Replace, func(r *modfile.Replace) bool { return r.Old.Path == name })
		if name != "" && name != mod.Module.Mod.Path && !isReplaced && !isReleased(requiredVersion(mod, name)) {
			s.advise(workspace[name])
			needed = append(needed, s.needsOfModule(workspace[name])...)
			workspace[name] = "" // which ends a circle
		}
	}
}

func isRelative(v gomodule.Version) bool { return v.Version == "" && !filepath.IsAbs(v.Path) }

// isReleased is false for no version, and for those that stand in for one.
func isReleased(v string) bool { return v != "" && v != "v0.0.0" && !gomodule.IsZeroPseudoVersion(v) }

func requiredVersion(mod *modfile.File, name string) string {
	for _, r := range mod.Require {
		if r.Mod.Path == name {
			return r.Mod.Version
		}
	}
	return ""
}

func requirementsOf(mod *modfile.File) (names []string) {
	for _, r := range mod.Require {
		names = append(names, r.Mod.Path)
	}
	return names
}

// linkModules has the archive's go.mod take each module below localDir from there, and returns their names.
func (s *search) linkModules(mod *modfile.File) map[string]bool {
	isLinked := map[string]bool{}
	vendored := string(s.Content("vendor/modules.txt"))
	for _, file := range s.localManifests("go.mod") {
		local, err := modfile.ParseLax("go.mod", s.Content(file.inArchive), nil)
		if err != nil || local.Module == nil {
			continue
		}
		name, dir := local.Module.Mod.Path, "./"+file.join("..").inArchive
		replaced := "" // every version
		for _, r := range mod.Replace {
			if r.Old.Path == name {
				replaced = r.Old.Version
				vendored = strings.ReplaceAll(vendored, " => "+r.New.Path+"\n", " => "+dir+"\n")
			}
		}
		if requiredVersion(mod, name) == "" {
			s.requireAllOf(mod, local, file.join("../go.sum").inArchive)
		}
		isLinked[name] = mod.AddReplace(name, replaced, dir, "") == nil
	}
	if len(isLinked) == 0 {
		return nil
	}
	mod.Cleanup()
	s.rewritten["go.mod"] = string(modfile.Format(mod.Syntax))
	if vendored != "" {
		s.rewritten["vendor/modules.txt"] = vendored
	}
	return isLinked
}

// requireAllOf does for one module of a workspace what `go mod tidy` would.
func (s *search) requireAllOf(mod, local *modfile.File, sums string) {
	_, major, _ := gomodule.SplitPathVersion(local.Module.Mod.Path)
	mod.AddNewRequire(local.Module.Mod.Path, gomodule.ZeroPseudoVersion(gomodule.PathMajorPrefix(major)), false)
	for _, r := range local.Require {
		if semver.Compare(r.Mod.Version, requiredVersion(mod, r.Mod.Path)) > 0 && r.Mod.Path != mod.Module.Mod.Path {
			_ = mod.AddRequire(r.Mod.Path, r.Mod.Version) // it has been parsed
		}
	}
	if local.Go != nil && (mod.Go == nil || version.Compare("go"+local.Go.Version, "go"+mod.Go.Version) > 0) {
		_ = mod.AddGoStmt(local.Go.Version) // likewise
	}
	if s.has(sums) {
		s.rewritten["go.sum"] = strings.Join([]string{s.rewritten["go.sum"], string(s.Content("go.sum")),
			string(s.Content(sums))}, "\n")
	}
}

// workspaceOf returns the directories of the modules that the go.work above dir has, by their names.
func (s *search) workspaceOf(dir string) map[string]string {
	for _, top := range s.above(dir) {
		if s.Root().Has(top, "go.work") {
			return maps.Clone(s.goWorkspaces.get(top, func() map[string]string { return s.modulesOf(top) }))
		}
	}
	return nil
}

func (s *search) modulesOf(top string) map[string]string {
	work, err := modfile.ParseWork("go.work", s.read(filepath.Join(top, "go.work")), nil)
	if err != nil {
		return nil
	}
	modules := map[string]string{}
	for _, use := range work.Use {
		dir := filepath.Join(top, filepath.FromSlash(use.Path))
		modules[modfile.ModulePath(s.read(filepath.Join(dir, "go.mod")))] = dir
	}
	for _, r := range work.Replace {
		if isRelative(r.New) {
			modules[r.Old.Path] = filepath.Join(top, filepath.FromSlash(r.New.Path))
		}
	}
	return modules
}

// moduleOf returns the name of the one among some modules that has a package, or "" if none that has a directory does.
func moduleOf(pkg string, modules map[string]string) (found string) {
	for _, name := range slices.Sorted(maps.Keys(modules)) { // the longest comes last
		if strings.HasPrefix(pkg+"/", name+"/") {
			found = name
		}
	}
	if modules[found] == "" {
		return ""
	}
	return found
}

// needsOfModule returns the packages and modules that the one in dir needs.
func (s *search) needsOfModule(dir string) (needs []string) {
	if mod, err := modfile.ParseLax("go.mod", s.read(filepath.Join(dir, "go.mod")), nil); err == nil {
		needs = requirementsOf(mod)
	}
	files, _ := s.disk.Glob(dir, "**/*.go") // adding it will report what cannot be read
	for _, file := range files {
		if isCompiled(file.Path) {
			needs = append(needs, importsIn(s.read(file.Path))...)
		}
	}
	return needs
}

func importsOf(tree *source.Tree) (packages []string) {
	for _, e := range tree.Below("") {
		if isCompiled(e.Path) && !strings.HasPrefix(e.Path, "vendor/") {
			packages = append(packages, importsIn(tree.Content(e.Path))...)
		}
	}
	return packages
}

func isCompiled(name string) bool {
	return strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go")
}

func importsIn(code []byte) (packages []string) {
	// Even with an error it has the imports that it could read. Given no source at all, it would open a file.
	file, _ := parser.ParseFile(token.NewFileSet(), "", string(code), parser.ImportsOnly)
	for _, imported := range file.Imports {
		packages = append(packages, strings.Trim(imported.Path.Value, "\"`"))
	}
	return packages
}
