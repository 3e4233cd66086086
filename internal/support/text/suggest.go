package text

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxListed is how many names a message spells out.
const maxListed = 12

// maxComparisons bounds the search for misspellings, so that many mistakes among many names take linear time.
const maxComparisons = 100_000

// Choices are the valid names that messages suggest from. They are not safe for concurrent use.
type Choices struct {
	names    []string
	compared int
}

// NewChoices does not change names.
func NewChoices(names []string) *Choices {
	return &Choices{names: slices.Compact(slices.Sorted(slices.Values(names)))}
}

// Nearest returns the valid name that got is probably a misspelling of.
func (c *Choices) Nearest(got string) (string, bool) {
	if c.compared > maxComparisons {
		return "", false
	}
	c.compared += len(c.names)
	best, limit := "", min(3, max(2, len(got)/3), len(got)/2)+1
	for _, name := range c.names {
		if len(got) > len(name)+limit {
			continue
		}
		if d := levenshtein.ComputeDistance(strings.ToLower(got), strings.ToLower(name)); d < limit {
			best, limit = name, d
		}
	}
	return best, best != ""
}

// Suggest ends a message about an unknown name with the nearest valid one, or with a list of them.
func (c *Choices) Suggest(got string) string {
	if name, ok := c.Nearest(got); ok {
		return fmt.Sprintf("did you mean %q?", name)
	}
	if len(c.names) == 0 {
		return "there are none"
	}
	return "use one of: " + List(c.names)
}

// Suggest is Choices.Suggest for a single message.
func Suggest(got string, valid []string) string { return NewChoices(valid).Suggest(got) }

// QuotedList returns every item as one line of YAML, for a setting that is to be pasted.
func QuotedList(items []string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = strconv.Quote(item)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// List joins names with commas, and only counts those past the first dozen.
func List(names []string) string {
	if len(names) > maxListed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxListed], ", "), len(names)-maxListed)
	}
	return strings.Join(names, ", ")
}
