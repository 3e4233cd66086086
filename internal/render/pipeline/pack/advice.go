package pack

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/pack/dependencies"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

func adviseOn(s *model.Set, j *job, p model.Package) {
	at := j.pkg.Code.At
	for _, warning := range p.Warnings {
		s.Problems.Warnf(at, "%s", warning)
	}
	checkBuildCommand(s, j.pkg, p)
	checkNodeCommands(s, j)
	if len(p.Literal) > fission.MaxPortableLiteral {
		s.Problems.Warnf(at, "the archive is %s, and client-side apply carries only %s; "+
			"apply server-side, or set delivery.url", text.Size(int64(len(p.Literal))),
			text.Size(fission.MaxPortableLiteral))
	}
	isJar := p.Raw && source.IsJar(p.Files[0].Path) && p.Role == fission.Deployment
	// Validation refuses this on Fission's own JVM runtimes. Another image may want the jar unpacked.
	if isJar && j.env != nil && !j.env.KeepsArchive() && !strings.HasPrefix(j.env.Runtime(), "jvm") {
		s.Problems.Warnf(at, "Fission will unpack this jar, and a JVM runtime needs it whole; "+
			"set `spec: {keeparchive: true}` on %s", j.env)
	}
}

// checkNodeCommands reports a Node build that would leave links in node_modules, which Fission refuses to unpack.
func checkNodeCommands(s *model.Set, j *job) {
	if j.env == nil || j.pkg.Code.Role != fission.Source || !s.Version.Has(linksRefusedVersion) {
		return
	}
	image, command := j.env.Builder()
	isPlainInstall := strings.HasPrefix(path.Base(image), "node-builder") && command == "build" &&
		cmp.Or(node.Text(j.pkg.Spec(), "buildcmd"), command) == command
	if !isPlainInstall {
		return
	}
	tree, _ := j.tree()
	settings := string(tree.Content(".npmrc")) + node.Canonical(node.Get(j.env.Spec(), "builder"))
	settings = strings.ReplaceAll(strings.ToLower(settings), "_", "-")
	if name := dependencies.LinkedByNpm(tree); name != "" && !strings.Contains(settings, "install-links") {
		s.Problems.Errorf(j.pkg.Code.At, "npm would link %s into node_modules, and Fission refuses to load a build "+
			"that has a link; put the line `%s` in an .npmrc beside package.json, and write the path with no ./ "+
			"before it", name, dependencies.InstallLinks)
	}
	var lock struct {
		Packages map[string]struct {
			Bin json.RawMessage
			Dev bool
		}
	}
	if strings.Contains(settings, "bin-links") ||
		json.Unmarshal(text.ToUTF8(tree.Content("package-lock.json")), &lock) != nil {
		return
	}
	for _, dir := range slices.Sorted(maps.Keys(lock.Packages)) {
		name, isModule := strings.CutPrefix(dir, "node_modules/")
		if isModule && lock.Packages[dir].Bin != nil &&
			!lock.Packages[dir].Dev {
			s.Problems.Errorf(j.pkg.Code.At, "npm would link the command of %s into node_modules/.bin, and Fission "+
				"refuses to load a build that has a link; put the line `bin-links=false` in an .npmrc beside "+
				"package.json", name)
			return
		}
	}
}

// linksRefusedVersion is the first release whose fetcher refuses a link in an archive.
const linksRefusedVersion fission.Version = 25

// checkBuildCommand reports a build that can only fail. Fission splits the command at spaces, and
// runs it in the source.
func checkBuildCommand(s *model.Set, pkg *model.Object, p model.Package) {
	words := strings.Fields(node.Text(pkg.Spec(), "buildcmd"))
	if len(words) == 0 || p.Role != fission.Source || p.Raw {
		return
	}
	needsShell := func(word string) bool { return strings.ContainsAny(word, `&|;<>$"'`) }
	command := path.Clean(words[0])
	inArchive := slices.ContainsFunc(p.Files, func(f source.File) bool { return f.Path == command })
	switch {
	case slices.ContainsFunc(words, needsShell):
		s.Problems.Errorf(pkg.At, "Fission runs buildcmd without a shell, so operators, "+
			"quotes and variables have no effect; put the commands in a script, as in `buildcmd: ./build.sh`")
	case strings.HasPrefix(words[0], "./") && !inArchive:
		s.Problems.Errorf(pkg.At, "buildcmd runs %s, which is not in the archive; `fission-krm ls` shows what is",
			words[0])
	}
}

// hintAtEqualPackages points out many Packages of the same files, as `fission function create` leaves them.
func hintAtEqualPackages(s *model.Set) {
	const many = 3
	byHash := map[string][]string{}
	for _, p := range s.Packages {
		byHash[p.Hash] = append(byHash[p.Hash], p.Name)
	}
	for _, p := range s.Packages {
		names := byHash[p.Hash]
		if len(names) >= many && names[0] == p.Name {
			s.Problems.Hintf("", diag.Position{}, "%d Packages hold the same files (%s); "+
				"functions on one Environment can share one Package, which is stored and built once", len(names),
				text.List(names))
		}
	}
}
