package test

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

func TestExitCodes(t *testing.T) {
	t.Parallel()
	dir := testkit.Repo(t, files{"fission.yaml": testkit.Config(simple), "src/main.py": "x"})
	for want, commands := range map[int][][]string{
		0: {{"render"}, {"version"}, {"--help"}, {"completion", "bash"}},
		1: {{"render", "gone"}, {"render", "--overlay", "gone"}},
		2: {{"rendr"}, {"render", "--overlays"}, {"render", "a", "b"}, {"render", "--stage", "all"},
			{"render", "--image", "python"}, {"render", "-n", "Not_Valid"},
			{"render", "-o", "-"}, {"render", "-o", "out", "--stage", "build"}, {"gc", "-A", "-n", "a"},
			{"flux", "--source", "Bucket/a/b"}, {"flux", "--source", "Bucket/a", "--insecure"},
			{"flux"}, {"flux", "--source", "GitRepository/x"}, {"flux", "--url", "https://x"}, {"push", "x"}, {"diff"},
			{"promote"}, {"promote", "--from=a", "--to=b", "--weight=101"}, {"promote", "--from=a", "--to=b",
				"--only="},
			{"render", "--preview="}, {"diff", "--against=git:"},
			{"gc", "--keep=-1"}, {"init", "--language", "cobol"}},
	} {
		for _, args := range commands {
			out := in{Dir: dir}.Try(t, append([]string{"fission-krm"}, args...)...)
			assert.Equal(t, want, out.Code, "%v: %s", args, out.Stderr)
			assert.Equal(t, want == 0, out.Stdout != "", args)
		}
	}
}

func TestOutputInsideTheSourceIsNotSource(t *testing.T) {
	t.Parallel()
	dir := testkit.Repo(t, files{"fission.yaml": testkit.Config("\n  functions: [{name: f, environment: e, " +
		"deployment: {dir: .}}]"), "main.py": "x", "out/.keep": ""})
	want := in{Dir: dir}.Run(t, "fission-krm", "render")
	in{Dir: dir}.Run(t, "sh", "-c", "fission-krm render > out/a.yaml && fission-krm render > out/b.yaml")
	assert.Equal(t, files{".keep": "", "a.yaml": want, "b.yaml": want}, testkit.Read(t, dir+"/out"))
}

func TestOutputThatCannotBeWritten(t *testing.T) {
	t.Parallel()
	dir := testkit.Repo(t, files{"fission.yaml": testkit.Config(simple), "src/blob": testkit.Noise(1, 150_000)})
	for script, want := range map[string]string{
		"{ fission-krm render; echo exit $? >&2; } | true":        "writing stdout: broken pipe",
		"ulimit -f 0; fission-krm render > out; echo exit $? >&2": "writing stdout: file too large",
	} {
		out := in{Dir: dir}.Try(t, "sh", "-c", script)
		assert.Equal(t, "error: "+want+"; the output is incomplete, so do not apply it\nexit 1\n", out.Stderr)
	}
}

func TestInterrupt(t *testing.T) {
	t.Parallel()
	waiting := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		close(waiting)
		<-r.Context().Done()
	}))
	defer server.Close()
	dir := testkit.Repo(t, files{"fission.yaml": testkit.Config(simple + "\n  delivery: {mode: url, url: {base: '" +
		server.URL + "'}}"), "src/main.py": "x"})
	var output bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "fission-krm", "render", "-o", "out", "--require-published")
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &output, &output
	require.NoError(t, cmd.Start())
	<-waiting
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.EqualError(t, cmd.Wait(), "exit status 1")
	assert.Equal(t, "error: interrupted\n", output.String())
	assert.NoDirExists(t, dir+"/out")
}

func TestDiffDownloadsPublishedArchives(t *testing.T) {
	t.Parallel()
	cdn := t.TempDir()
	server := httptest.NewServer(http.FileServer(http.Dir(cdn)))
	defer server.Close()
	project := in{Dir: testkit.Repo(t, files{"fission.yaml": testkit.Config(simple + "\n  delivery: {mode: url, " +
		"url: {base: '" + server.URL + "'}}"), "src/main.py": "old\n"})}
	assert.Contains(t, testkit.NewArgoApp(t, project.Dir, ".", "ns", "").Generate(t).Stderr,
		"cannot be fetched: the server answered 404", "Argo CD must not sync it yet")
	project.Run(t, "fission-krm", "publish", "--to", cdn)
	project.Run(t, "fission-krm", "render", "-o", "out", "--require-published")
	testkit.Write(t, project.Dir, files{"src/main.py": "new\x1b[2J\n"})
	assert.Contains(t, project.Try(t, "fission-krm", "diff", "--against", "out", "--download").Stdout,
		"    -old\n    +new\\x1b[2J\n")
}

func TestPublishingIntoTheSourceConverges(t *testing.T) {
	t.Parallel()
	spec := strings.Replace(simple, "dir: src", "dir: .",
		1) + "\n  delivery: {mode: url, url: {base: 'https://cdn.example.com', upload: dist}}"
	project := in{Dir: testkit.Repo(t, files{
		"fission.yaml": testkit.Config(spec), "main.py": "x", "data-0123456789abcdef.zip": "not ours",
	})}
	before := project.Run(t, "fission-krm", "render")
	assert.Contains(t, project.Try(t, "fission-krm", "publish").Stderr, "1 uploaded")
	assert.Equal(t, before, project.Run(t, "fission-krm", "render"))
	assert.Regexp(t, `0644 .* data-0123456789abcdef.zip(.|\n)*left out +dist/hello-`,
		project.Run(t, "fission-krm", "ls"))

	assert.Contains(t, project.Try(t, "fission-krm", "publish", "--to", "s3:/bucket").Stderr,
		"the destination must be a directory, or an s3:// or https:// URL")
	assert.NoDirExists(t, project.Dir+"/s3:")
}

func TestPasswordsInSpecsAreNotRepeated(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	spec := func(dir string) string {
		return "{kind: Package, metadata: {name: p}, spec: {environment: {name: e}, deployment: {type: url, " +
			"url: 'http://ci:hunter2@" + server.Listener.Addr().String() + dir + "/a.zip?sig=hunter2'}}}" +
			"\n---\n{kind: Function, metadata: {name: f}, spec: {environment: {name: e}, " +
			"package: {packageref: {name: p}}}}"
	}
	repo := in{Dir: testkit.Repo(t, files{"a/specs/f.yaml": spec("/a"), "b/specs/f.yaml": spec("/b")})}
	for _, args := range [][]string{
		{"render", "a", "--require-published"}, {"ls", "a"}, {"diff", "a", "--against", "b", "--download"},
	} {
		out := repo.Try(t, append([]string{"fission-krm"}, args...)...)
		assert.Contains(t, out.Stdout+out.Stderr, server.URL+"/a/", args)
		assert.NotContains(t, out.Stdout+out.Stderr, "hunter2", args)
	}
}

func TestDiffWarnsOfAFreezeAndShowsWhereLongValuesDiffer(t *testing.T) {
	t.Parallel()
	config := func(label, value string) files {
		return files{"fission.yaml": testkit.Config("\n  naming: stable\n  environments: [{name: e, image: i, " +
			"labels: {v: " + label + "}}]\n  defaults: {environment: e, deployment: {files: {a: b}}}" +
			"\n  functions: [{name: warm, executor: newdeploy}, {name: pooled, env: {LONG: " + strings.Repeat("é",
			200) + value + "}}]")}
	}
	out := in{Dir: testkit.Repo(t, config("b", "new"))}.Try(t, "fission-krm", "diff", "--against",
		testkit.Repo(t, config("a", "old"))).Stdout
	assert.Contains(t, out, "Function default/warm\n  WARNING: the labels of its Environment")
	assert.Equal(t, 1, strings.Count(out, "WARNING"))
	assert.Regexp(t, "env.LONG: …é+old -> …é+new\n", out)
}

func TestOurFilesAreKnownHoweverTheyWereSavedAgain(t *testing.T) {
	t.Parallel()
	project := in{Dir: t.TempDir()}
	project.Run(t, "fission-krm", "init")
	project.Run(t, "fission-krm", "render", "-o", "out")
	for name, content := range testkit.Read(t, project.Dir) {
		if name == "prod.lock.yaml" || strings.HasPrefix(name, "out/") {
			encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(content)
			require.NoError(t, err)
			testkit.Write(t, project.Dir, files{name: encoded})
		}
	}
	project.Run(t, "fission-krm", "render", "-o", "out", "--check")
	assert.Contains(t, project.Try(t, "fission-krm", "promote", "--from", "dev", "--to", "prod").Stderr, "up to date")
}

func TestSchemaChecksConfigs(t *testing.T) {
	t.Parallel()
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(in{}.Run(t, "fission-krm", "schema")))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("schema.json", document))
	schema, err := compiler.Compile("schema.json")
	require.NoError(t, err)
	validate := func(config string) error {
		asJSON, err := yaml.YAMLToJSON([]byte(config))
		require.NoError(t, err)
		instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(asJSON))
		require.NoError(t, err)
		return schema.Validate(instance)
	}
	for name, config := range testkit.Read(t, testkit.Checkout("examples")) {
		if filepath.Base(name) == "fission.yaml" {
			assert.NoError(t, validate(config), name)
		}
	}
	assert.NoError(t, validate(testkit.Config(everyReference+"\n  overlays: {o: {functions: {web: {env: {A: null}, "+
		"labels: {b: null}, secrets: null}}}}")))
	for _, wrong := range []string{
		"maxscale: 1", "maxScale: many", "executor: pool", "env: {A: 1.10}", "triggers: [{queue: {type: kafka}}]",
	} {
		assert.Error(t, validate(testkit.Config("\n  functions: [{name: f, "+wrong+"}]")), wrong)
	}
}

// TestFluxExamplesAreFresh runs the command that each cluster.yaml starts with, and the pre-commit hook.
func TestFluxExamplesAreFresh(t *testing.T) {
	t.Parallel()
	for _, example := range []string{"flux-oci", "flux-git", "flux-in-cluster"} {
		command, want, _ := strings.Cut(testkit.Read(t, testkit.Checkout("examples", example))["cluster.yaml"], "\n")
		assert.Equal(t, want, in{}.Run(t, strings.Fields(command)[1:]...))
	}
	hooks, err := os.ReadFile(testkit.Checkout(".pre-commit-hooks.yaml"))
	require.NoError(t, err)
	entry := node.Text(testkit.Parse(t, string(hooks))[0].Node.Content[0], "entry")
	in{Dir: testkit.Checkout("examples/flux-git")}.Run(t, append(strings.Fields(entry), "-o", "rendered")...)
}
