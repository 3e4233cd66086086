package test

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// TestREADME follows it as a new user would. The end-to-end tests run its first block, from a clone.
func TestREADME(t *testing.T) {
	t.Parallel()
	scripts := testkit.CodeBlocks(t, "README.md", "sh")
	require.Len(t, scripts, 2)
	empty := in{Dir: t.TempDir()}
	var last string
	for line := range strings.Lines(scripts[1]) {
		out := empty.Try(t, "sh", "-c", line)
		if last = out.Stdout; strings.HasPrefix(line, "fission-krm diff") {
			assert.Equal(t, 1, out.Code)
			assert.Contains(t, out.Stdout, "+# an edit")
		} else {
			require.Zero(t, out.Code, "%s%s", line, out.Stderr)
		}
	}
	code, _ := testkit.Unzip(t, testkit.Literal(t, testkit.Parse(t, last).Get(t, fission.Package, "hello")))
	assert.Contains(t, code["main.py"], "# an edit")

	testkit.Write(t, empty.Dir, files{"fission.yaml": testkit.CodeBlocks(t, "README.md", "yaml")[0]})
	prod := testkit.Parse(t, empty.Run(t, "fission-krm", "render", "fission.yaml", "--overlay", "prod"))
	assert.Equal(t, "postgres://prod", prod.Variables(t, "hello")["DB_CONNECTION"])
}

func TestDocsLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob(testkit.Checkout("docs", "*.md"))
	require.NoError(t, err)
	read := func(path string) string {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		return string(data)
	}
	for _, page := range pages {
		assert.Contains(t, read(testkit.Checkout("README.md")), "(docs/"+filepath.Base(page)+")")
	}
	for _, other := range []string{
		"README.md", "CHANGELOG.md", "e2e/stack/README.md", "examples/README.md", "examples/recipes/README.md",
		"examples/release-assets/README.md",
	} {
		pages = append(pages, testkit.Checkout(other))
	}
	for _, page := range pages {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`).FindAllStringSubmatch(read(page), -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page)))
			_, err := os.Stat(target)
			if assert.NoError(t, err, page) && link[2] != "" {
				heading := "# " + strings.ReplaceAll(strings.TrimSuffix(link[2], "-1"), "-", " ") + "\n"
				hasHeading := strings.Contains(strings.ToLower(read(target)), heading)
				assert.True(t, hasHeading, "%s links to %s", page, link[0])
			}
		}
	}
}
