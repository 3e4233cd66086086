package source

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
)

// This file is the only one of a render that looks at the environment and the working directory.

// ContainerDir is the working directory of the container image, where sources are mounted.
const ContainerDir = "/src"

// NewRoot returns the root for a project in dir: FISSION_KRM_ROOT, else the
// Argo CD checkout, else the container's mount, else the Git work tree. If
// there is none of these, Enclose sets it.
func NewRoot(dir string) (*Root, error) { return openRoot(dir, findBoundary) }

func findBoundary(dir string) (root, why string, err error) {
	if set := os.Getenv("FISSION_KRM_ROOT"); set != "" {
		if root, err = realDir(set); err != nil {
			return "", "", fmt.Errorf("FISSION_KRM_ROOT: %w; set it to a directory, or unset it", cause(err))
		}
		return root, "FISSION_KRM_ROOT", nil
	}
	if app, ok := os.LookupEnv("ARGOCD_APP_SOURCE_PATH"); ok {
		// Argo CD starts a plugin in the app's directory. With manifest-generate-paths it leaves out the
		// top of the repository, so we go up only as far as the names agree. After a link, that is nowhere.
		if root, err = realDir("."); err != nil {
			return "", "", err
		}
		for app = path.Clean("/" + app); app != "/" && path.Base(app) == filepath.Base(root); app = path.Dir(app) {
			root = filepath.Dir(root)
		}
		return root, argoRoot, nil
	}
	if InContainer() {
		return ContainerDir, containerRoot, nil
	}
	for up := dir; ; up = filepath.Dir(up) {
		if _, err := os.Lstat(filepath.Join(up, ".git")); err == nil {
			return up, gitRoot, nil
		}
		if up == filepath.Dir(up) {
			return "", "", nil
		}
	}
}

// Around returns a root for a project in dir that builds on this one, from another repository. It is their common
// ancestor, unless the environment sets the root.
func (r *Root) Around(dir string) (*Root, error) {
	if r.why != gitRoot && r.dir != "" {
		return NewRoot(dir)
	}
	top := cmp.Or(r.dir, r.base)
	for !within(top, dir) && top != filepath.Dir(top) {
		top = filepath.Dir(top)
	}
	return OpenRoot(top, dir)
}

const gitRoot = "the Git work tree"

// InContainer reports whether this is our image, running in its own working directory.
func InContainer() bool {
	wd, err := os.Getwd()
	return err == nil && wd == ContainerDir && os.Getenv("FISSION_KRM_CONTAINER") != ""
}
