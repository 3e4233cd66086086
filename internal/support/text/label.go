package text

import (
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// Label turns "My_Café" into "my-cafe", a name that Kubernetes takes. It may come out empty.
func Label(s string) string {
	s = strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Mn, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFD.String(s))
	return strings.Join(strings.FieldsFunc(s, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	}), "-")
}
