package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/fold"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

func TestFluxPullsAndBuildsOurArtifact(t *testing.T) {
	testkit.Need(t, "flux")
	host := startRegistry(t)
	dir := filepath.Join(testkit.Examples(t), "flux-oci")
	testkit.Write(t, dir, files{"fission.yaml": strings.Replace(testkit.Read(t, dir)["fission.yaml"], "GREETING: Hello",
		"GREETING: '${HOME}'", 1)})
	project := in{Dir: dir, Env: []string{dockerLogin(t, host, password)}}
	in{Dir: dir + "/../.."}.Run(t, "sh", "-c",
		"git init -q -b main && git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m test && "+
			"git remote add origin https://ci:hunter2@git.example.com/shop.git")
	url := "oci://" + host + "/shop/manifests:main"
	pushed := project.Run(t, "fission-krm", "push", url)
	assert.Equal(t, pushed, project.Run(t, "fission-krm", "push", url), "the same input gives the same digest")

	ref, err := name.NewDigest(strings.TrimPrefix(strings.TrimSpace(pushed), "oci://"))
	require.NoError(t, err)
	image, err := remote.Image(ref, remote.WithAuth(&authn.Basic{Username: user, Password: password}))
	require.NoError(t, err)
	manifest, err := image.Manifest()
	require.NoError(t, err)
	assert.EqualValues(t, "application/vnd.cncf.flux.config.v1+json", manifest.Config.MediaType)
	assert.EqualValues(t, "application/vnd.cncf.flux.content.v1.tar+gzip", manifest.Layers[0].MediaType)
	assert.Equal(t, "https://git.example.com/shop.git", manifest.Annotations["org.opencontainers.image.source"])
	assert.Regexp(t, "^main@sha1:[0-9a-f]{40}$", manifest.Annotations["org.opencontainers.image.revision"])

	pulled := in{Dir: t.TempDir(), Env: project.Env}
	pulled.Run(t, "flux", "pull", "artifact", url, "--output", ".")
	project.Run(t, "fission-krm", "render", "-o", pulled.Dir, "--check")

	assert.Equal(t, "no changes\n", project.Run(t, "fission-krm", "diff", "--against", url))
	testkit.Write(t, dir, files{"src/hello/new.py": "pass\n"})
	assert.Contains(t, project.Try(t, "fission-krm", "diff", "--against", url).Stdout, "+pass")

	const namespace = "flux-system"
	printed := project.Run(t, "fission-krm", "flux", "--name", "shop", "--url", url, "-n", namespace,
		"--target-namespace", "moved", "--secret-ref", "registry", "--insecure")
	k := fission.RNodes(testkit.Parse(t, printed))[1].MustString() + "  postBuild: {substitute: {HOME: eaten}}\n"
	file := filepath.Join(testkit.Repo(t, files{"k.yaml": k}), "k.yaml")
	built := testkit.Parse(t, pulled.Run(t, "flux", "build", "kustomization", "shop-serve", "-n", namespace,
		"--path", "rollout", "--kustomization-file", file, "--dry-run"))
	assert.Len(t, built.OfKind(fission.Rollout), 1)
	unfolded, err := fold.Unfold(built)
	require.NoError(t, err)
	all := testkit.Objects(unfolded)
	assert.Equal(t, "${HOME}", all.Variables(t, "hello")["GREETING"])
	for _, o := range all {
		for _, link := range o.Links() {
			assert.Contains(t, all.Names(), string(link.To)+"/"+link.Name())
			assert.True(t, !link.HasNamespace || link.Namespace() == "moved", "targetNamespace reaches %s of %s",
				link.Field, o)
		}
	}
}
