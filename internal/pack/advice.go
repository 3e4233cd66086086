package pack

import (
	"path"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/leaf/node"
	"github.com/fission-krm/fission-krm/internal/leaf/text"
	"github.com/fission-krm/fission-krm/internal/model"
	"github.com/fission-krm/fission-krm/pkg/diag"
	"github.com/fission-krm/fission-krm/pkg/fission"
	"github.com/fission-krm/fission-krm/pkg/source"
)

func adviseOn(s *model.Set, j *job, p model.Package) {
	at := j.pkg.Code.At
	for _, warning := range p.Warnings {
		s.Problems.Warnf(at, "%s", warning)
	}
	checkBuildCommand(s, j.pkg, p)
	if len(p.Literal) > fission.MaxPortableLiteral {
		s.Problems.Warnf(at, "the archive is %s, and client-side apply carries only %s; "+
			"apply server-side, or set delivery.url", text.Size(int64(len(p.Literal))),
			text.Size(fission.MaxPortableLiteral))
	}
	if p.Raw && source.IsJar(p.Files[0].Path) && p.Role == fission.Deployment && j.env != nil && !j.env.KeepsArchive() {
		s.Problems.Warnf(at, "Fission will unpack this jar, and the JVM runtime needs it whole; "+
			"set `spec: {keeparchive: true}` on %s", j.env)
	}
}

// checkBuildCommand warns of a build that can only fail. Fission splits the command at spaces, and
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
		s.Problems.Warnf(pkg.At, "Fission runs buildcmd without a shell, so operators, "+
			"quotes and variables have no effect; put the commands in a script, as in `buildcmd: ./build.sh`")
	case strings.HasPrefix(words[0], "./") && !inArchive:
		s.Problems.Warnf(pkg.At, "buildcmd runs %s, which is not in the archive; `fission-krm ls` shows what is",
			words[0])
	}
}

// hintAtTwins points out many Packages of the same files, as `fission function create` leaves them.
func hintAtTwins(s *model.Set) {
	const many = 3
	twins := map[string][]string{}
	for _, p := range s.Packages {
		twins[p.Hash] = append(twins[p.Hash], p.Name)
	}
	for _, p := range s.Packages {
		if names := twins[p.Hash]; len(names) >= many && names[0] == p.Name {
			s.Problems.Hintf("", diag.Position{}, "%d Packages hold the same files (%s); "+
				"functions on one Environment can share one Package, which is stored and built once", len(names),
				text.List(names))
		}
	}
}
