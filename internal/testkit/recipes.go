package testkit

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Recipe is one section of examples/recipes/README.md.
type Recipe struct {
	// Files holds the blocks whose first line is a comment with their path.
	Files Files
	// Scripts holds the sh blocks, in order.
	Scripts []string
}

// Recipes returns them by title.
func Recipes(t testing.TB) map[string]Recipe {
	t.Helper()
	page, err := os.ReadFile(Checkout("examples/recipes/README.md"))
	require.NoError(t, err)
	recipes := map[string]Recipe{}
	for _, section := range strings.Split(string(page), "\n## ")[1:] {
		title, _, _ := strings.Cut(section, "\n")
		recipe := Recipe{Files: Files{}}
		for _, block := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(section, -1) {
			first, rest, _ := strings.Cut(block[2], "\n")
			if path, isFile := strings.CutPrefix(first, "# "); block[1] == "sh" {
				recipe.Scripts = append(recipe.Scripts, block[2])
			} else if isFile {
				recipe.Files[path] = rest
			}
		}
		recipes[title] = recipe
	}
	return recipes
}
