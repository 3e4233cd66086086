package test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

func TestDiffShowsEveryChangeAndNoSecret(t *testing.T) {
	t.Parallel()
	const code = "deployment: {dir: src}, "
	external := func(url string) string {
		return fmt.Sprintf("deployment: {url: 'https://%s', sha256: %s}", url, strings.Repeat("a", 64))
	}
	for name, c := range map[string]struct{ before, after, shows, hides string }{
		"a URL": {
			before: external("a.example.com/a.zip"), after: external("a.example.com/b.zip"), shows: "b.zip",
		},
		"a URL's secret": {before: external("example.com/a?sig=hunter1"), after: external("example.com/a?sig=hunter2"),
			shows: "hidden part", hides: "hunter"},
		"Flux's prune": {after: code + "annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}", shows: "prune"},
		"Argo CD's": {
			after: code + "annotations: {argocd.argoproj.io/sync-options: Prune=false}", shows: "Prune=false",
		},
		"an env file": {
			before: code + "envFile: 1.env", after: code + "envFile: 2.env", shows: "PW", hides: "hunter",
		},
		"a removed line": {
			before: code + "envFile: 1.env", after: code + "envFile: 3.env", shows: "PW", hides: "hunter",
		},
		"an escape": {
			before: code + "env: {A: a}", after: code + `env: {A: "\e[2J"}`, shows: "[2J", hides: "\x1b",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			envFiles := files{"1.env": "PW=hunter1", "2.env": "PW=hunter2", "3.env": "OTHER=x"}
			before, after := helloProject(t, c.before, envFiles), helloProject(t, c.after, envFiles)
			before.Run(t, ours("render", "-o", "out")...)
			for _, against := range []string{before.Dir, filepath.Join(before.Dir, "out")} {
				for _, format := range []string{"text", "markdown", "json"} {
					out := after.Try(t, ours("diff", "--against", against, "--output", format)...)
					assert.Equal(t, 1, out.Code, out.Stderr)
					if format == "text" {
						assert.Contains(t, out.Stdout, c.shows)
					}
					if c.hides != "" {
						assert.NotContains(t, out.Stdout, c.hides)
					}
				}
			}
		})
	}
}

func TestDiffSaysThatARenamedSecretRollsNothing(t *testing.T) {
	t.Parallel()
	project := func(secret string) in {
		config := helloConfig("deployment: {dir: src}, executor: newdeploy, naming: stable")
		variable := "image: i, env: {PW: {secretKeyRef: {name: db, key: k}}}"
		return helloProject(t, "", files{
			"fission.yaml": strings.Replace(config, "image: i", variable, 1),
			"kustomization.yaml": "generators: [fission.yaml]\nconfigurations: [references.yaml]\nnamespace: shop\n" +
				"secretGenerator: [{name: db, literals: [k=" + secret + "]}]",
			"references.yaml": string(fission.KustomizeConfig()),
		})
	}
	report := project("b").Try(t, ours("diff", "--against", project("a").Dir)...).Stdout
	assert.Contains(t, report, "Fission will keep its pods")
	assert.NotRegexp(t, "(?m)^roll +Function", report)
}

// lockedProject has been promoted to prod. Its archives belong at base.
func lockedProject(t *testing.T, base string) in {
	t.Helper()
	project := helloProject(t, "", files{"src/large": testkit.Noise(1, 300_000), "fission.yaml": helloConfig("") + fmt.Sprintf(`  - {name: second, package: hello}
  delivery: {url: {base: %q}}
  overlays: {dev: {}, prod: {lock: prod.lock.yaml}}`, base)})
	project.Run(t, ours("promote", "--from=dev", "--to=prod")...)
	return project
}

func TestALockThatIsCutShortIsRefused(t *testing.T) {
	t.Parallel()
	project := lockedProject(t, "https://archives.example.com")
	lock := testkit.Read(t, project.Dir)["prod.lock.yaml"]
	items := regexp.MustCompile(`(?m)^  - `).FindAllStringIndex(lock, -1)
	require.Len(t, items, 6)
	for _, item := range items {
		testkit.Write(t, project.Dir, files{"prod.lock.yaml": lock[:item[0]]})
		out := project.Try(t, ours("render", "--overlay=prod")...)
		assert.Contains(t, out.Stderr, "prod.lock.yaml is cut short")
		assert.Empty(t, out.Stdout)
	}
}

func TestPromoteKeepsALocksLinkAndMode(t *testing.T) {
	t.Parallel()
	project := lockedProject(t, "https://archives.example.com")
	link, target := filepath.Join(project.Dir, "prod.lock.yaml"), filepath.Join(project.Dir, "kept.yaml")
	require.NoError(t, errors.Join(os.Rename(link, target), os.Symlink("kept.yaml", link), os.Chmod(target, 0o640)))
	before := testkit.Read(t, project.Dir)["kept.yaml"]
	testkit.Write(t, project.Dir, files{"src/main.py": "new"})
	project.Run(t, ours("promote", "--from=dev", "--to=prod")...)
	assert.NotEqual(t, before, testkit.Read(t, project.Dir)["kept.yaml"])
	info, err := os.Stat(link)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o640), info.Mode())

	monorepo := in{Dir: testkit.Repo(t, files{"apps/a/fission.yaml": "", "apps/b/fission.yaml": ""})}
	assert.Regexp(t, "pass the path .*apps/a.*apps/b",
		monorepo.Try(t, ours("promote", "--from=dev", "--to=prod")...).Stderr)
}

func TestAnArchiveThatIsNotThereStopsARelease(t *testing.T) {
	t.Parallel()
	for name, serve := range map[string]http.HandlerFunc{
		"404": http.NotFound,
		"a login page of no stated length": func(w http.ResponseWriter, _ *http.Request) {
			_ = http.NewResponseController(w).Flush()
			fmt.Fprint(w, "<html>Sign in</html>")
		},
		"one with a length": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Sign in</html>") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := httptest.NewServer(serve)
			defer server.Close()
			project := lockedProject(t, server.URL)
			for _, args := range [][]string{
				{"render", "--overlay=dev", "--require-published"},
				{"render", "--overlay=prod", "--require-published"},
				{"push", "--overlay=prod", "oci://" + server.Listener.Addr().String() + "/shop:main"},
			} {
				out := project.Try(t, ours(args...)...)
				assert.Contains(t, out.Stderr, "cannot be fetched", args)
				assert.Equal(t, 1, out.Code, args)
			}
		})
	}
}

func TestOutputIsOneReleaseOrNone(t *testing.T) {
	t.Parallel()
	project := helloProject(t, "", nil)
	project.Run(t, ours("render", "-o", "out")...)
	whole := testkit.Read(t, project.Dir)

	other := flock.New(filepath.Join(project.Dir, "out"), flock.SetFlag(os.O_RDONLY))
	require.NoError(t, other.Lock())
	assert.Contains(t, project.Try(t, ours("render", "-o", "out")...).Stderr, "another `render -o` is writing")
	require.NoError(t, other.Close())

	// This is what a kill leaves between the first rename and the last.
	const stage = "out/serve/kustomization.yaml"
	header, _, _ := strings.Cut(whole[stage], "\n")
	testkit.Write(t, project.Dir, files{
		stage:                         header + "\nresources: [render-was-interrupted-so-run-it-again]\n",
		"out/serve/.fission-krm-ABC~": "half",
	})
	assert.Contains(t, project.Try(t, "kustomize", "build", "out/serve").Stderr, "interrupted")
	project.Run(t, ours("render", "-o", "out")...)
	assert.Equal(t, whole, testkit.Read(t, project.Dir))
}

func TestKptKeepsARenamedCopy(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(testkit.Examples(t), "kpt")
	kptRender(t, dir)
	generated := testkit.Read(t, dir)["generated/hello/function_hello.yaml"]
	name := testkit.Parse(t, generated)[0].Name()
	for _, file := range []string{"mine.yaml", "generated/hello/yours.yaml"} {
		own := strings.TrimSuffix(filepath.Base(file), ".yaml")
		testkit.Write(t, dir, files{file: strings.Replace(generated, "name: "+name, "name: "+own, 1)})
		for range 2 {
			kptRender(t, dir)
			assert.Contains(t, testkit.Read(t, dir)[file], "name: "+own)
		}
	}
}
