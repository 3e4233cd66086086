package testkit

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Checkout returns a path in this repository.
func Checkout(path ...string) string {
	return filepath.Join(append([]string{checkout}, path...)...)
}

// checkout is found from where the program starts, since with -trimpath it does not know where its source is.
var checkout = func() string {
	dir, _ := os.Getwd() // without one, each path is reported as missing
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, ".ci", "run")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return dir
}()

// Examples returns a copy of examples/, beside a copy of deploy/.
func Examples(t testing.TB) string {
	t.Helper()
	dir := Repo(t, nil)
	for _, name := range []string{"examples", "deploy"} {
		require.NoError(t, os.CopyFS(filepath.Join(dir, name), os.DirFS(Checkout(name))))
	}
	return filepath.Join(dir, "examples")
}

// ExampleProjects returns the directories below examples that can be rendered.
func ExampleProjects(t testing.TB, examples string) (dirs []string) {
	t.Helper()
	require.NoError(t, fs.WalkDir(os.DirFS(examples), ".", func(p string, d fs.DirEntry, err error) error {
		if err == nil && d.Name() == "fission.yaml" {
			dirs = append(dirs, filepath.Dir(p))
		}
		return err
	}))
	require.NotEmpty(t, dirs)
	return dirs
}

// InstallKustomize builds the kustomize that go.mod names, and puts it on PATH. Call it from TestMain.
func InstallKustomize() error {
	cmd := exec.CommandContext(context.Background(), "go", "tool", "-n", "kustomize")
	cmd.Dir, cmd.Stderr, cmd.Env = Checkout(), os.Stderr, append(os.Environ(), "CGO_ENABLED=0")
	path, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("building kustomize: %w", err)
	}
	return PrependPath(filepath.Dir(strings.TrimSpace(string(path))))
}

// PrependPath puts dir first on PATH.
func PrependPath(dir string) error {
	return os.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
}

// Command is a program to run.
type Command struct {
	Dir   string
	Env   []string
	Stdin string
}

// Outcome is what a program did.
type Outcome struct {
	Stdout, Stderr string
	Code           int
}

// Try runs a program, which may fail.
func (c Command) Try(t testing.TB, args ...string) Outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = c.Dir, append(os.Environ(), c.Env...), &stdout, &stderr
	if c.Stdin != "" {
		cmd.Stdin = strings.NewReader(c.Stdin)
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		require.NoError(t, err)
	}
	return Outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Run runs a program that must succeed, and returns its stdout.
func (c Command) Run(t testing.TB, args ...string) string {
	t.Helper()
	out := c.Try(t, args...)
	require.Zero(t, out.Code, "%s in %s:\n%s%s", strings.Join(args, " "), c.Dir, out.Stderr,
		out.Stdout[:min(len(out.Stdout), 2000)])
	return out.Stdout
}

// KustomizeBuild is the command line that runs exec functions.
func KustomizeBuild(dir string) []string {
	return []string{"kustomize", "build", "--enable-alpha-plugins", "--enable-exec", dir}
}

// ArgoApp is an app as Argo CD's plugin server sets it up.
type ArgoApp struct {
	Command
	plugin *node.Node
}

// NewArgoApp copies a repository as the plugin server does: to a new place, with modes reset. It leaves .git behind.
func NewArgoApp(t testing.TB, repo, path, namespace, parameters string) ArgoApp {
	t.Helper()
	checkout := filepath.Join(t.TempDir(), "checkout")
	require.NoError(t, os.CopyFS(checkout, os.DirFS(repo)))
	require.NoError(t, os.RemoveAll(filepath.Join(checkout, ".git")))
	for name := range Read(t, checkout) {
		require.NoError(t, os.Chmod(filepath.Join(checkout, name), 0o644))
	}
	plugin, err := os.ReadFile(Checkout("deploy/argocd/plugin.yaml"))
	require.NoError(t, err)
	return ArgoApp{plugin: Parse(t, string(plugin))[0].Spec(),
		Command: Command{Dir: filepath.Join(checkout, path), Env: []string{
			"ARGOCD_APP_NAME=app", "ARGOCD_APP_SOURCE_PATH=" + path, "ARGOCD_APP_NAMESPACE=" + namespace,
			"ARGOCD_APP_PARAMETERS=" + parameters,
		}}}
}

// Args returns the command at a path in the spec of plugin.yaml.
func (a ArgoApp) Args(path ...string) (args []string) {
	for _, arg := range node.Items(a.plugin, append(path, "command")...) {
		args = append(args, arg.Value)
	}
	return args
}

// Claimed reports whether the plugin's discovery matches.
func (a ArgoApp) Claimed(t testing.TB) bool {
	t.Helper()
	out := a.Try(t, a.Args("discover", "find")...)
	return out.Code == 0 && out.Stdout != ""
}

// Generate runs the plugin's generate command.
func (a ArgoApp) Generate(t testing.TB) Outcome {
	t.Helper()
	return a.Try(t, a.Args("generate")...)
}

// CodeBlocks returns the fenced blocks of one language in a page of this repository.
func CodeBlocks(t testing.TB, page, language string) (blocks []string) {
	t.Helper()
	data, err := os.ReadFile(Checkout(page))
	require.NoError(t, err)
	for _, rest := range strings.Split(string(data), "```"+language+"\n")[1:] {
		block, _, _ := strings.Cut(rest, "```")
		blocks = append(blocks, block)
	}
	return blocks
}
