package source

import (
	"slices"

	"github.com/fission-krm/fission-krm/internal/render/git"
)

// Git returns what knows the checkout that the files are in. It is nil for a copy, which has only tracked files.
func (r *Root) Git() *git.Finder {
	if r.Lacking != nil {
		return nil
	}
	return r.git
}

// IsGitIgnored reports whether Git leaves out the file at the absolute path p, or the one that it links to.
// In a copy that has no index, nothing is ignored.
func (r *Root) IsGitIgnored(p string) bool {
	return r.git != nil && r.Lacking == nil && slices.ContainsFunc(r.realNames(p), func(name string) bool {
		return r.git.IsUntracked(name) && r.git.Ignores(name)
	})
}

// MayBeGitIgnored is IsGitIgnored, but where there is no index, the rules alone decide.
func (r *Root) MayBeGitIgnored(p string) bool {
	return r.git != nil && slices.ContainsFunc(r.realNames(p), r.git.Ignores)
}

// realNames returns p, and what it leads to if that is another path.
func (r *Root) realNames(p string) []string {
	target, err := r.store.realPath(p)
	if err == nil && target != p {
		return []string{p, target}
	}
	return []string{p}
}
