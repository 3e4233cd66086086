package stack_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// hasBuilder reports whether Fission has made a builder for the Environment as it is now.
func (p *project) hasBuilder(t *testing.T) bool {
	t.Helper()
	name := "python-" + field(get(t, fission.Environment, p.Namespace, "python"), "metadata.resourceVersion")
	return slices.Contains(list(t, p.Namespace, deployment).Names(), string(deployment)+"/"+name)
}

// cutOffBuilder does what another tool's label or annotation does.
func (p *project) cutOffBuilder(t *testing.T) {
	t.Helper()
	eventually(t, func() string { return unless(p.hasBuilder(t), "there is no builder yet") })
	patch(t, fission.Environment, p.Namespace, "python", "metadata: {annotations: {another-tool: was here}}")
	require.False(t, p.hasBuilder(t))
}

func annotateEnvironment(s *shop) { s.MoreEnvironment = "annotations: {team: payments}" }

func TestBuildsGoOnAfterAChangeToAnEnvironmentsMetadata(t *testing.T) {
	needCluster(t)
	for _, d := range spread(1, byFluxOCI, byApply, byArgoCD) { // Flux from Git applies the same files
		t.Run(d.name, func(t *testing.T) {
			p, release := scenario{d, fission.Newdeploy, config.Hashed}.install(t)
			p.edit(t, annotateEnvironment, code("v2"))
			require.NoError(t, release(t))
			p.serves(t)

			testkit.Write(t, p.Dir, files{
				"kustomization.yaml": "generators: [fission.yaml]\ncommonAnnotations: {by: kustomize}",
			})
			p.edit(t, code("v3"))
			require.NoError(t, release(t))
			p.serves(t)
			assert.Regexp(t, "^[0-9a-f]+$", p.builderStamp(t), "no repair was needed")
		})
	}
}

func (p *project) builderStamp(t *testing.T) string {
	t.Helper()
	return field(get(t, fission.Environment, p.Namespace, "python"), "spec.builder.container.env.value")
}

func TestApplyRepairsABuilderOnce(t *testing.T) {
	p := newProject(t)
	p.apply(t)
	p.cutOffBuilder(t)
	p.edit(t, code("v3"))
	assert.Contains(t, p.apply(t), "python configured: its builder is restarted")
	assert.NotContains(t, p.apply(t), "configured")
	p.edit(t, annotateEnvironment, code("v2")) // this replaces the repair, with no conflict
	p.apply(t)
	p.serves(t)
}

func TestAnEnvironmentThatIsNoLongerDeclaredGoesOnBuilding(t *testing.T) {
	p := newProject(t)
	p.apply(t)
	p.edit(t, code("v2"))
	p.declareNoEnvironment(t)
	p.apply(t, "--prune")
	p.edit(t, code("v3"))
	p.declareNoEnvironment(t)
	assert.NotContains(t, p.apply(t), "restarted")
}

func (p *project) declareNoEnvironment(t *testing.T) {
	t.Helper()
	const spec = "\n  functions: [{name: orders, environment: python, source: {dir: orders}, buildcmd: ./build.sh}]"
	testkit.Write(t, p.Dir, files{"fission.yaml": testkit.Config(spec)})
}

func TestTheControllerRepairsABuilder(t *testing.T) {
	p, release := scenario{byKubectl, fission.Newdeploy, config.Hashed}.install(t)
	p.cutOffBuilder(t)
	p.edit(t, code("v2"))
	require.NoError(t, release(t))
	p.serves(t)
}
