package test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// testdata/released holds a project, with the lock and the output directory that the last release wrote for it.
func TestWhatTheLastReleaseWroteStillOpens(t *testing.T) {
	dir := testkit.Repo(t, testkit.Read(t, testkit.Checkout("testdata", "released")))
	before := testkit.Read(t, dir)
	in{Dir: dir}.Run(t, "fission-krm", "diff", "--overlay=prod", "--against=rendered")
	in{Dir: dir}.Run(t, "fission-krm", "promote", "--from=dev", "--to=prod")
	unchecked := before["fission.yaml"] + "  rollout: {check: false}\n" // which keeps the stages
	testkit.Write(t, dir, files{"fission.yaml": unchecked})
	in{Dir: dir}.Run(t, "fission-krm", "render", "--overlay=prod", "--deployer=flux", "-o", "rendered")
	testkit.Write(t, dir, files{"fission.yaml": before["fission.yaml"]})
	after := testkit.Read(t, dir)
	const withBuilder = "rendered/build/environment_python.yaml"
	assert.Contains(t, after[withBuilder], "FISSION_KRM_METADATA")
	after[withBuilder] = before[withBuilder]
	const lock = "prod.lock.yaml" // it gains an index and digests, and its metadata moves to the end
	assert.Contains(t, after[lock], "index: |")
	after[lock] = before[lock]
	assert.Equal(t, before, after)

	stages := unfolded(t, in{Dir: dir}.Run(t, "kustomize", "build", "rendered"))
	in{Dir: dir}.Run(t, "fission-krm", "render", "--overlay=prod", "--deployer=flux", "-o", "rendered")
	assert.NoDirExists(t, dir+"/rendered/serve")
	assert.ElementsMatch(t, stages.Names(), unfolded(t, in{Dir: dir}.Run(t, "kustomize", "build", "rendered")).Names())
}

// testdata/released-checked holds the same with three stages, in the middle of a canary.
func TestStoredOutputWithCheckJobsIsReplaced(t *testing.T) {
	t.Parallel()
	project := in{Dir: testkit.Repo(t, testkit.Read(t, testkit.Checkout("testdata", "released-checked")))}
	packages := func() []string {
		return testkit.Parse(t, project.Run(t, "kustomize", "build", "rendered")).OfKind(fission.Package).Names()
	}
	before := packages()
	assert.Len(t, before, 3)
	assert.Contains(t, project.Try(t, "fission-krm", "diff", "--overlay=prod", "--against=rendered").Stdout,
		"remove  Job")
	project.Run(t, "fission-krm", "render", "--overlay=prod", "--deployer=flux", "-o", "rendered")
	assert.NoDirExists(t, project.Dir+"/rendered/live")
	assert.ElementsMatch(t, before, packages())
}
