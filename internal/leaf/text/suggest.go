package text

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxListed is how many names a message spells out.
const maxListed = 12

// Nearest returns the valid name that got is probably a misspelling of.
func Nearest(got string, valid []string) (string, bool) {
	best, limit := "", min(3, max(2, len(got)/3), len(got)/2)+1
	for _, name := range slices.Sorted(slices.Values(valid)) {
		if len(got) > len(name)+limit {
			continue
		}
		if d := levenshtein.ComputeDistance(strings.ToLower(got), strings.ToLower(name)); d < limit {
			best, limit = name, d
		}
	}
	return best, best != ""
}

// Suggest ends a message about an unknown name with the nearest valid one, or
// with a list of them.
func Suggest(got string, valid []string) string {
	if name, ok := Nearest(got, valid); ok {
		return fmt.Sprintf("did you mean %q?", name)
	}
	if len(valid) == 0 {
		return "there are none"
	}
	return "use one of: " + List(slices.Compact(slices.Sorted(slices.Values(valid))))
}

// List joins names with commas, and only counts those past the first dozen.
func List(names []string) string {
	if len(names) > maxListed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxListed], ", "), len(names)-maxListed)
	}
	return strings.Join(names, ", ")
}
