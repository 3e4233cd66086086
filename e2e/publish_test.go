package e2e

import (
	"archive/tar"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/delivery/publish"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

const largeSize = 1 << 20

// destination is a kind of place to publish to.
type destination struct {
	start func(*testing.T) string
	// delivery is the config for uploading to host, under a path that no other test uses.
	delivery func(host, path string) string
	login    func(t *testing.T, host, secret string) []string
}

func destinations() map[string]destination {
	return map[string]destination{
		"s3": {
			startS3,
			func(host, path string) string {
				return fmt.Sprintf("url: {base: 'http://%s/%s/%s', upload: 's3://%[2]s/%[3]s'}", host, bucket, path)
			},
			func(_ *testing.T, host, secret string) []string { return awsLogin(host, secret) },
		},
		"put": {
			startPutServer,
			func(host, path string) string {
				return fmt.Sprintf("url: {base: 'http://%s/%s', upload: 'http://%[1]s/%[2]s'}", host, path)
			},
			func(_ *testing.T, _, secret string) []string { return []string{"FISSION_KRM_UPLOAD_TOKEN=" + secret} },
		},
		"registry": {
			startRegistry,
			func(host, path string) string { return fmt.Sprintf("oci: {repository: '%s/%s'}", host, path) },
			func(t *testing.T, host, secret string) []string {
				t.Helper()
				return []string{dockerLogin(t, host, secret)}
			},
		},
	}
}

func largeSource() files {
	return files{"main.py": "print(1)", "bin/run": "#!/bin/sh\n", "vendor/café/model.bin": testkit.Noise(1, largeSize)}
}

// project returns one with a large function and a small one, that publishes through host.
func (d destination) project(t *testing.T, host string) in {
	t.Helper()
	path := fmt.Sprintf("%x", sha256.Sum256([]byte(t.Name())))[:12]
	dir := testkit.Repo(t, files{"small/main.py": "x", "fission.yaml": testkit.Config("\n  delivery: {" + d.delivery(host, path) + `}
  functions:
  - {name: large, environment: e, deployment: {dir: large}, naming: stable}
  - {name: small, environment: e, deployment: {dir: small}, naming: stable}`)})
	testkit.Write(t, dir+"/large", largeSource())
	return in{Dir: dir, Env: d.login(t, host, password)}
}

// fetch gets a Package's archive as Fission's fetcher does, and verifies it.
func fetch(t *testing.T, pkg fission.Object) (unpacked files, executable []string) {
	t.Helper()
	if image := field(pkg, "spec.deployment.oci.image"); image != "" {
		return pullImage(t, image)
	}
	role := "spec." + string(pkg.Role())
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, field(pkg, role+".url"), nil)
	require.NoError(t, err)
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	require.Equal(t, http.StatusOK, resp.StatusCode)
	data, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	require.Equal(t, field(pkg, role+".checksum.sum"), fmt.Sprintf("%x", sha256.Sum256(data)))
	return unarchive(t, data)
}

// pullImage uses the library that Fission's fetcher does, which verifies every digest.
func pullImage(t *testing.T, reference string) (unpacked files, executable []string) {
	t.Helper()
	ref, err := name.NewDigest(reference)
	require.NoError(t, err)
	auth := remote.WithAuth(&authn.Basic{Username: user, Password: password})
	tags, err := remote.List(ref.Context(), auth)
	require.NoError(t, err)
	assert.Equal(t, []string{"large-" + ref.DigestStr()[len("sha256:"):][:16]}, tags,
		"a registry may collect what has no tag")
	image, err := remote.Image(ref, auth)
	require.NoError(t, err)
	config, err := image.ConfigFile()
	require.NoError(t, err)
	require.Len(t, config.RootFS.DiffIDs, 1)
	content := mutate.Extract(image)
	defer content.Close()
	unpacked = files{}
	for r := tar.NewReader(content); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return unpacked, executable
		}
		require.NoError(t, err)
		if require.Contains(t, []byte{tar.TypeDir, tar.TypeReg}, h.Typeflag); h.Typeflag == tar.TypeReg {
			data, err := io.ReadAll(r)
			require.NoError(t, err)
			if unpacked[h.Name] = string(data); h.Mode == 0o755 {
				executable = append(executable, h.Name)
			}
		}
	}
}

func assertPublished(t *testing.T, project in) {
	t.Helper()
	got, executable := fetch(t, testkit.Parse(t, project.Run(t, "fission-krm", "render", "--require-published")).Get(t,
		fission.Package, "large"))
	assert.Equal(t, largeSource(), got)
	assert.Equal(t, []string{"bin/run"}, executable)
}

func assertAbsent(t *testing.T, project in) {
	t.Helper()
	out := project.Try(t, "fission-krm", "render", "--require-published")
	assert.Equal(t, 1, out.Code)
	assert.Regexp(t, "Package large: .* cannot be fetched: the server answered 404", out.Stderr,
		"not even a part of it may be there")
	assert.Empty(t, out.Stdout)
}

func forEachDestination(t *testing.T, test func(t *testing.T, d destination, host string)) {
	t.Helper()
	for name, d := range destinations() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, d, d.start(t))
		})
	}
}

func TestPublish(t *testing.T) {
	forEachDestination(t, func(t *testing.T, d destination, host string) {
		p := newProxy(t, host)
		project := d.project(t, p.host)
		assertAbsent(t, project)
		first := project.Try(t, "fission-krm", "publish")
		require.Zero(t, first.Code, first.Stderr)
		assert.Contains(t, first.Stderr, "1 uploaded, 0 skipped")
		assertPublished(t, project)
		assert.Contains(t, project.Try(t, "fission-krm", "publish").Stderr, "0 uploaded, 1 skipped")
		assert.Equal(t, 1, p.count(), "a second publish uploads nothing")

		project.Run(t, "fission-krm", "render", "-o", "out")
		testkit.Write(t, project.Dir, files{"large/main.py": "print(2)"})
		assert.Contains(t, project.Try(t, "fission-krm", "diff", "--against", "out", "--download").Stdout, "-print(1)")
	})
}

func TestPublishOutlastsPassingFaults(t *testing.T) {
	forEachDestination(t, func(t *testing.T, d destination, host string) {
		p := newProxy(t, host, http.StatusServiceUnavailable, http.StatusTooManyRequests, drop, stall)
		project := d.project(t, p.host)
		project.Run(t, "fission-krm", "publish", "--timeout=2s")
		assert.GreaterOrEqual(t, p.count(), 5)
		assertPublished(t, project)
	})
}

func TestPublishGivesUpAndLeavesNothing(t *testing.T) {
	forEachDestination(t, func(t *testing.T, d destination, host string) {
		p := newProxy(t, host, slices.Repeat([]fault{drop}, 50)...)
		project := d.project(t, p.host)
		out := project.Try(t, "fission-krm", "publish")
		assert.Equal(t, 1, out.Code)
		assert.Contains(t, out.Stderr, "gave up after 5 attempts")
		assertAbsent(t, project)
	})
}

func TestWrongPassword(t *testing.T) {
	forEachDestination(t, func(t *testing.T, d destination, host string) {
		p := newProxy(t, host)
		project := d.project(t, p.host)
		out := in{Dir: project.Dir, Env: d.login(t, p.host, "wrong-hunter2")}.Try(t, "fission-krm", "publish")
		assert.Equal(t, 1, out.Code)
		assert.Regexp(t, "check the AWS credentials|check FISSION_KRM_UPLOAD_TOKEN|run `docker login", out.Stderr)
		assert.NotContains(t, out.Stdout+out.Stderr, "hunter2")
		assert.LessOrEqual(t, p.count(), 1, "a refusal is not retried")
		assertAbsent(t, project)
	})
}

func TestSourceThatChangesAfterHashingIsNeverPublished(t *testing.T) {
	for name, d := range destinations() {
		t.Run(name, func(t *testing.T) {
			project := d.project(t, d.start(t))
			for _, variable := range project.Env {
				key, value, _ := strings.Cut(variable, "=")
				t.Setenv(key, value)
			}
			result, err := render.Path(t.Context(), project.Dir, render.Options{})
			require.NoError(t, err)
			path := project.Dir + "/large/main.py"
			info, err := os.Stat(path)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(path, []byte("print(2)"), 0o644))
			require.NoError(t, os.Chtimes(path, info.ModTime(), info.ModTime()))

			_, err = publish.Archives(t.Context(), result.Packages, publish.Options{})
			require.ErrorContains(t, err, "the source changed after it was hashed")
			require.NoError(t, os.WriteFile(path, []byte("print(1)"), 0o644))
			assertAbsent(t, project)
		})
	}
}

func TestOtherCredentialSources(t *testing.T) {
	s3, registry := destinations()["s3"].project(t, startS3(t)), destinations()["registry"].project(t, startRegistry(t))
	home := testkit.Repo(t, files{
		"credentials": fmt.Sprintf("[ci]\naws_access_key_id = %s\naws_secret_access_key = %s\n", user,
			password),
		"config.json":            `{"credsStore": "test"}`,
		"docker-credential-test": fmt.Sprintf("#!/bin/sh\necho '{\"Username\": %q, \"Secret\": %q}'\n", user, password),
	})
	require.NoError(t, os.Chmod(home+"/docker-credential-test", 0o755))
	s3.Env = append(s3.Env, "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=",
		"AWS_SHARED_CREDENTIALS_FILE="+home+"/credentials", "AWS_PROFILE=ci")
	registry.Env = []string{"DOCKER_CONFIG=" + home, "PATH=" + home + ":" + os.Getenv("PATH")}
	for _, project := range []in{s3, registry} {
		project.Run(t, "fission-krm", "publish")
		assertPublished(t, project)
	}
}
