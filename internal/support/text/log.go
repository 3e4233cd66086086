package text

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// LastLine returns the last line of a log that is not blank.
func LastLine(log string) string {
	log = strings.TrimSpace(log)
	return strings.TrimSpace(log[strings.LastIndex(log, "\n")+1:])
}

var errorLine = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^.*(\w(Error|Exception)\b|(?i:\b(error|fatal|panic)\b:?) |ERR! |\.go:\d+:\d+: ).*$`)
})

// LastError returns the last line of a log that names an error, as languages and their build tools print one, or "".
// An exception's own line is preferred to the one with which a server reports the request.
func LastError(log string) string {
	lines := errorLine().FindAllString(log, -1)
	for _, line := range slices.Backward(lines) {
		if strings.Contains(line, "Error: ") || strings.Contains(line, "Exception: ") {
			return strings.TrimSpace(line)
		}
	}
	return LastLine(strings.Join(lines, "\n"))
}
