package test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// shippedBy returns the files in the first Package of a project.
func shippedBy(t *testing.T, project in) files {
	t.Helper()
	objects := testkit.Parse(t, project.Run(t, ours("render")...))
	shipped, _ := testkit.Unzip(t, testkit.Literal(t, objects.OfKind(fission.Package)[0]))
	return shipped
}

func TestLitterChangesNoName(t *testing.T) {
	t.Parallel()
	project := helloProject(t, "", nil)
	want := project.Run(t, ours("render")...)
	for _, name := range []string{
		"._main.py", "desktop.ini", "a/Desktop.ini", "main.py:Zone.Identifier", "Icon\r", "~$notes.docx", "shop.iml",
		".idea/workspace.xml", ".vscode/settings.json", ".pytest_cache/v", "a/.mypy_cache/v", ".ruff_cache/v",
	} {
		testkit.Write(t, project.Dir, files{"src/" + name: "x"})
	}
	assert.Equal(t, want, project.Run(t, ours("render")...))
	testkit.Write(t, project.Dir, files{
		"src/node_modules/a/._b": "", "fission.yaml": helloConfig("deployment: {dir: src, exclude: ['!.vscode']}"),
	})
	assert.ElementsMatch(t, []string{"main.py", ".vscode/settings.json", "node_modules/a/._b"}, slices.Collect(maps.Keys(shippedBy(t, project))))
	testkit.Write(t, project.Dir, files{"fission.yaml": helloConfig("deployment: {dir: src, include: [.idea/*.xml]}")})
	assert.Equal(t, files{".idea/workspace.xml": "x"}, shippedBy(t, project))
}

func TestInitChangesNoArchive(t *testing.T) {
	t.Parallel()
	for _, deployer := range [][]string{nil, {"--deployer=flux"}, {"--deployer=argocd"}, {"--deployer=kpt"}} {
		all := specFiles("specs/", "", "")
		all["specs/hello.yaml"] = strings.Replace(all["specs/hello.yaml"], "src/*", "*", 1)
		all["main.py"] = "x"
		project := in{Dir: testkit.Repo(t, all)}
		want := shippedBy(t, project)
		require.Contains(t, want, "main.py")
		project.Run(t, append(ours("init"), deployer...)...)
		assert.Equal(t, want, shippedBy(t, project), deployer)
	}
}
