// Package testkit holds what the tests of several packages share.
package testkit

import (
	"archive/zip"
	"bytes"
	"encoding/base64"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Files maps slash-separated paths to content. Content that starts with "-> " makes a symbolic link.
type Files map[string]string

// Repo writes files into a new directory that counts as a Git work tree.
func Repo(t testing.TB, files Files) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.Mkdir(filepath.Join(dir, ".git"), 0o755))
	Write(t, dir, files)
	return dir
}

// Write adds files to dir.
func Write(t testing.TB, dir string, files Files) {
	t.Helper()
	for name, content := range files {
		p := filepath.Join(dir, filepath.FromSlash(name))
		require.NoError(t, os.MkdirAll(filepath.Dir(p), 0o755))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			require.NoError(t, os.Symlink(target, p))
		} else {
			require.NoError(t, os.WriteFile(p, []byte(content), 0o644))
		}
	}
}

// Read returns the regular files below dir.
func Read(t testing.TB, dir string) Files {
	t.Helper()
	files := Files{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(p string, d fs.DirEntry, err error) error {
		if err == nil && d.Type().IsRegular() {
			var data []byte
			data, err = os.ReadFile(filepath.Join(dir, p))
			files[p] = string(data)
		}
		return err
	}))
	return files
}

// Config returns a config called shop with the given spec, which must be indented.
func Config(spec string) string {
	return `apiVersion: fission-krm.dev/v1alpha1
kind: FissionPackageGenerator
metadata:
  name: shop
  annotations:
    config.kubernetes.io/function: "exec: {path: fission-krm}"
spec:` + spec + "\n"
}

// Noise returns n bytes that do not compress, the same for the same seed.
func Noise(seed byte, n int) string {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return string(data)
}

// Unzip reads a zip with the standard library, which shares no code with our writer.
func Unzip(t testing.TB, data []byte) (Files, map[string]fs.FileMode) {
	t.Helper()
	reader, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	require.NoError(t, err)
	files, modes := Files{}, map[string]fs.FileMode{}
	for _, f := range reader.File {
		r, err := f.Open()
		require.NoError(t, err)
		content, err := io.ReadAll(r)
		require.NoError(t, err)
		files[f.Name], modes[f.Name] = string(content), f.Mode()
	}
	return files, modes
}

// Zip returns a zip of the given entries, each holding its content as its Comment says.
func Zip(t testing.TB, headers ...zip.FileHeader) string {
	t.Helper()
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, h := range headers {
		entry, err := w.CreateHeader(&h)
		require.NoError(t, err)
		_, err = io.WriteString(entry, h.Comment)
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return out.String()
}

// Objects are rendered objects.
type Objects []fission.Object

// Parse reads a stream of manifests.
func Parse(t testing.TB, manifests string) (objects Objects) {
	t.Helper()
	docs, err := node.Parse([]byte(manifests))
	require.NoError(t, err)
	for _, doc := range docs {
		objects = append(objects, fission.Object{Node: doc})
	}
	return objects
}

// OfKind returns the objects of one kind.
func (all Objects) OfKind(kind fission.Kind) (matching Objects) {
	for _, o := range all {
		if o.Kind() == kind {
			matching = append(matching, o)
		}
	}
	return matching
}

// Get returns the object with that name, or else with that logical name.
func (all Objects) Get(t testing.TB, kind fission.Kind, name string) fission.Object {
	t.Helper()
	for _, exact := range []bool{true, false} {
		for _, o := range all.OfKind(kind) {
			if o.Name() == name || !exact && o.LogicalName() == name {
				return o
			}
		}
	}
	require.FailNow(t, fmt.Sprintf("no %s %s among %v", kind, name, all.Names()))
	return fission.Object{}
}

// Names returns "Kind/name" for each object.
func (all Objects) Names() (names []string) {
	for _, o := range all {
		names = append(names, string(o.Kind())+"/"+o.Name())
	}
	return names
}

// Canonical returns each object by kind, namespace and name, in a form that ignores formatting.
func (all Objects) Canonical() map[string]string {
	texts := map[string]string{}
	for _, o := range all {
		texts[fmt.Sprintf("%s/%s/%s", o.Kind(), o.Namespace(), o.Name())] = node.Canonical(o.Node)
	}
	return texts
}

// Variables returns the plain variables that a Function's pods get.
func (all Objects) Variables(t testing.TB, function string) map[string]string {
	t.Helper()
	fn := all.Get(t, fission.Function, function)
	containers := node.Items(fn.Spec(), "podspec", "containers")
	if fn.Executor() != fission.Container {
		runtime := node.Get(all.Get(t, fission.Environment, Field(fn, "spec.environment.name")).Spec(), "runtime")
		containers = append([]*node.Node{node.Get(runtime, "container")},
			node.Items(runtime, "podspec", "containers")...)
	}
	vars := map[string]string{}
	for _, c := range containers {
		for _, v := range node.Items(c, "env") {
			require.NotContains(t, vars, node.Text(v, "name"), "Fission fails on a duplicate variable")
			vars[node.Text(v, "name")] = node.Text(v, "value")
		}
	}
	return vars
}

// Field returns the text at a dotted path. It takes the first item of any list on the way.
func Field(o fission.Object, path string) string {
	n := o.Node
	for key := range strings.SplitSeq(path, ".") {
		n = node.Get(n, key)
		if len(node.Items(n)) > 0 {
			n = n.Content[0]
		}
	}
	return node.Text(n)
}

// Literal returns the literal of a Package.
func Literal(t testing.TB, pkg fission.Object) []byte {
	t.Helper()
	data, err := base64.StdEncoding.DecodeString(node.Text(pkg.Archive(pkg.Role()), "literal"))
	require.NoError(t, err)
	require.NotEmpty(t, data, "%s has no literal", pkg)
	return data
}

// Need returns the path of a program. Without it the test fails under CI, and is skipped loudly elsewhere.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatalf("%s is not installed, and CI may skip nothing", program)
	} else if err != nil {
		Skip(t, program+" is not installed")
	}
	return path
}

// Skip skips a test, and says so even without -v.
func Skip(t testing.TB, why string) {
	t.Helper()
	Announce(t, "SKIPPED", why)
	t.SkipNow()
}

// Announce says what a test that passes has not shown. It is printed again at the end of `make`.
func Announce(t testing.TB, heading, what string) {
	t.Helper()
	message := fmt.Sprintf("%s %s: %.300s\n", heading, t.Name(), strings.Join(strings.Fields(what), " "))
	fmt.Fprint(os.Stderr, message)
	if log := os.Getenv("SKIP_LOG"); log != "" {
		// `go test` hides the output of a package that passes; make prints this file.
		f, err := os.OpenFile(log, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
		require.NoError(t, err)
		_, err = f.WriteString(message)
		require.NoError(t, err)
		require.NoError(t, f.Close())
	}
}

// Golden compares got with a file, or rewrites the file under `make golden`.
func Golden(t testing.TB, path, got string) {
	t.Helper()
	if os.Getenv("UPDATE_GOLDEN") != "" {
		require.NoError(t, os.WriteFile(path, []byte(got), 0o644))
	}
	want, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, string(want), got,
		"released names and checksums must not change; if this one is meant to, run `make golden`")
}

// SeedRapid makes property tests repeatable, unless -rapid.seed says otherwise. Call it from TestMain.
func SeedRapid() {
	flag.Parse()
	f := flag.Lookup("rapid.seed")
	if f != nil && f.Value.String() == "0" {
		_ = f.Value.Set("1")
	}
	_ = flag.Set("rapid.nofailfile", "true")
}

// GitRepo commits files to a new repository, on the branch main. The user's own settings have no effect on it.
func GitRepo(t testing.TB, files Files) Command {
	t.Helper()
	Need(t, "git")
	home := t.TempDir()
	repo := Command{Dir: Repo(t, files), Env: []string{
		"HOME=" + home, "XDG_CONFIG_HOME=" + home, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test",
		"GIT_COMMITTER_EMAIL=test@example.com"}}
	repo.Shell(t, "git init -q -b main; git add -A; git commit -qm first")
	return repo
}

// Shell runs a script that must succeed, and returns its stdout.
func (c Command) Shell(t testing.TB, script string) string {
	t.Helper()
	return c.Run(t, "sh", "-ec", script)
}
