package node

import (
	"bytes"
	"encoding/json"
	"regexp"
)

// unescapeJSON rewrites the two JSON escapes that the YAML parser refuses:
// `\/`, and the surrogate pairs that JSON writers use for emoji. Line numbers stay.
func unescapeJSON(data []byte) []byte {
	if !bytes.Contains(data, []byte(`\`)) || !json.Valid(data) {
		return data
	}
	escapes := regexp.MustCompile(`\\[\\/]|(?i:\\ud[89ab]..\\ud[c-f]..)`)
	return escapes.ReplaceAllFunc(data, func(escape []byte) []byte {
		var s string
		if string(escape) == `\\` || json.Unmarshal([]byte(`"`+string(escape)+`"`), &s) != nil {
			return escape
		}
		return []byte(s)
	})
}
