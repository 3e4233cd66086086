// Package fluxsource says what a source of Flux's needs for its artifact to be rendered.
package fluxsource

// keepGitFiles brings back Git's own small files. Any pattern at all also turns off the default ones, which
// leave out images, zips and CI files.
const keepGitFiles = "!.gitignore\n!.gitattributes\n!.gitmodules\n"

// Ignore returns the lines that a source of this kind needs in spec.ignore. Git's indexes list every file of the
// commit, and so tell what the artifact lacks.
func Ignore(kind string) string {
	switch kind {
	case "GitRepository":
		return "!/.git/index\n!/.git/modules/**/index\n" + keepGitFiles
	case "OCIRepository":
		return keepGitFiles
	}
	return ""
}
