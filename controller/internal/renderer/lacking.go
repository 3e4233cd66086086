package renderer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/fission-krm/fission-krm/internal/project/flux/fluxsource"
	"github.com/fission-krm/fission-krm/internal/render/git"
)

// checkout is Flux's artifact of a Git commit.
type checkout struct {
	*os.Root
	lacking map[string]string
}

// markLacking finds what the commit has and the artifact has not, and prepares it as source.Root.Lacking describes.
// The render then fails only for a file that it would have read or shipped.
func markLacking(top string) (map[string]string, error) {
	root, err := os.OpenRoot(top)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	c := checkout{root, map[string]string{}}
	return c.lacking, c.compare(".", ".git")
}

func (c checkout) readIndex(gitDir string) ([]git.Entry, error) {
	data, err := c.ReadFile(path.Join(gitDir, "index"))
	if err != nil {
		return nil, fmt.Errorf("the artifact has no %s/index, so nothing tells whether Flux has left out files, as it "+
			"does with images, zips and links; end the GitRepository's spec.ignore with these lines:\n%s", gitDir,
			strings.TrimSpace(fluxsource.Ignore("GitRepository")))
	}
	entries, err := git.ParseIndex(data)
	if err != nil {
		return nil, fmt.Errorf("reading %s/index: %w", gitDir, err)
	}
	return entries, nil
}

// compare holds the work tree in dir against its index.
func (c checkout) compare(dir, gitDir string) error {
	entries, err := c.readIndex(gitDir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name)
		if entry.IsSubmodule() {
			err = c.compareSubmodule(dir, gitDir, entry.Name)
		} else if _, err = c.Lstat(name); errors.Is(err, fs.ErrNotExist) {
			err = c.markFile(name, entry)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c checkout) markFile(name string, entry git.Entry) error {
	if entry.IsLink() {
		return c.mark(name, true, "is a symbolic link, and Flux leaves links out of its artifacts; "+
			"commit the files in its place, or ship its target with `add`, or exclude it")
	}
	return c.mark(name, false, fmt.Sprintf("is in Git, and Flux has left it out of the artifact; add the line `!/%s` "+
		"to the GitRepository's spec.ignore, and check its sparseCheckout, or exclude the file", name))
}

func (c checkout) compareSubmodule(dir, gitDir, rel string) error {
	name := path.Join(dir, rel)
	if entries, _ := fs.ReadDir(c.FS(), name); len(entries) == 0 {
		_ = c.Remove(name) // if it is there at all
		return c.mark(name, true, "is a Git submodule that Flux has not fetched; "+
			"set `recurseSubmodules: true` in the GitRepository, or exclude it")
	}
	data, err := c.ReadFile(path.Join(dir, ".gitmodules"))
	if err != nil {
		return fmt.Errorf("the submodule %s: %w; add the line `!.gitmodules` to the GitRepository's spec.ignore",
			name, err)
	}
	for _, m := range git.Submodules(string(data)) {
		if path.Clean(m.Path) == rel {
			return c.compare(name, path.Join(gitDir, "modules", m.Name))
		}
	}
	return nil // its files are from the GitRepository's `include`
}

func (c checkout) mark(name string, mayBeDir bool, why string) error {
	c.lacking[filepath.Join(c.Name(), name)] = why
	if err := c.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	if mayBeDir {
		return c.Symlink(".fission-krm-nowhere", name)
	}
	return c.WriteFile(name, nil, 0o600)
}
