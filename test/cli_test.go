package test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fission-krm/fission-krm/internal/testkit"
)

func TestExitCodes(t *testing.T) {
	t.Parallel()
	dir := testkit.Repo(t, files{"fission.yaml": testkit.Config(simple), "src/main.py": "x"})
	for want, commands := range map[int][][]string{
		0: {{"render"}, {"version"}, {"--help"}, {"completion", "bash"}},
		1: {{"render", "gone"}, {"render", "--overlay", "gone"}},
		2: {{"rendr"}, {"render", "--overlays"}, {"render", "a", "b"}, {"render", "--stage", "all"}, {"render", "--image", "python"}, {"render", "-n", "Not_Valid"}},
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
	dir := testkit.Repo(t, files{"fission.yaml": testkit.Config("\n  functions: [{name: f, environment: e, deployment: {dir: .}}]"), "main.py": "x", "out/.keep": ""})
	want := in{Dir: dir}.Run(t, "fission-krm", "render")
	in{Dir: dir}.Run(t, "sh", "-c", "fission-krm render > out/a.yaml && fission-krm render > out/b.yaml")
	assert.Equal(t, files{".keep": "", "a.yaml": want, "b.yaml": want}, testkit.Read(t, dir+"/out"))
}
