package source

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/testkit"
)

func TestRootPrecedence(t *testing.T) {
	repo := testkit.Repo(t, files{"a/b/c/f": ""})
	dir := filepath.Join(repo, "a/b/c")
	t.Chdir(dir)
	boundary := func() string {
		root, err := NewRoot(".")
		require.NoError(t, err)
		root.Enclose([]string{dir, filepath.Join(dir, "../x")})
		return root.Join(dir, "/")
	}
	assert.Equal(t, repo, boundary(), "the Git work tree")
	require.NoError(t, os.Remove(filepath.Join(repo, ".git")))
	assert.Equal(t, filepath.Join(repo, "a/b"), boundary(), "the common ancestor")
	t.Setenv("ARGOCD_APP_SOURCE_PATH", "./b/c/")
	assert.Equal(t, filepath.Join(repo, "a"), boundary(), "the Argo CD checkout")
	t.Setenv("ARGOCD_APP_SOURCE_PATH", ".")
	assert.Equal(t, dir, boundary(), "an app at the top of its checkout")
	t.Setenv("FISSION_KRM_ROOT", "../../..")
	assert.Equal(t, repo, boundary(), "FISSION_KRM_ROOT")
}

func TestGlob(t *testing.T) {
	dir := testkit.Repo(t, files{"f/a.py": "", "f/b.js": "", "f/d/c.py": "", "f/__pycache__/x.py": "", "f/e/g/h": ""})
	root := newRoot(&disk{}, dir)
	for pattern, want := range map[string]string{
		"f/*.py": "f/a.py", "f/**/*.py": "f/a.py f/d/c.py", "f/*": "f/a.py f/b.js f/d f/e", "./f/*/": "f/d f/e",
		"f/{a.py,d/c.py}": "f/a.py f/d/c.py", "f/d": "f/d", "none/*": "",
	} {
		matches, err := root.Glob(dir, pattern)
		require.NoError(t, err)
		assert.Equal(t, want, displayed(root, matches), pattern)
	}
}

func TestSourcesSkipWhatIsNoFunction(t *testing.T) {
	dir := testkit.Repo(t, files{
		".fissionignore": "*_test.py\n", "f/.fissionignore": "/conftest.py\ntests/\n", "f/a.py": "", "f/a_test.py": "",
		"f/conftest.py": "",
		"f/__init__.py": "", "f/.b.py": "", "f/_c.py": "", "f/tests/t.txt": "", "f/d/conftest.py": "",
		"f/.checkpoints/a.py": "", "f/old/__pycache__/a.pyc": "",
	})
	root := newRoot(&disk{}, dir)
	for pattern, want := range map[string]string{
		"f/**/*.py": "f/_c.py f/a.py f/d/conftest.py", "f/[!_]*.py": "f/a.py", "f/*/": "f/d", "f/.*.py": "f/.b.py",
		"f/__init__.py": "f/__init__.py",
	} {
		matches, err := root.Sources(dir, pattern)
		require.NoError(t, err)
		assert.Equal(t, want, displayed(root, matches), pattern)
	}
}

func displayed(root *Root, matches []Match) string {
	var paths []string
	for _, m := range matches {
		paths = append(paths, root.Display(m.Path))
	}
	return strings.Join(paths, " ")
}

func TestAbsolutePathGetsAHint(t *testing.T) {
	dir := testkit.Repo(t, files{"src/m": ""})
	root, err := NewRoot(dir)
	require.NoError(t, err)
	_, _, err = root.Resolve(root.Join(dir, filepath.ToSlash(dir)+"/src"))
	assert.ErrorContains(t, err, "a leading slash means the root (the Git work tree), so give a relative path")
}
