// Package text reads text as editors save it, and helps to word messages about it.
package text

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	encodings "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ToUTF8 converts data from the encoding that its byte order mark names. Without a mark, it stays as it is.
func ToUTF8(data []byte) []byte {
	data, _, _ = transform.Bytes(encodings.BOMOverride(transform.Nop), data) // none of these decoders fails
	return data
}

// Decode returns data as UTF-8 with LF line ends and no byte order mark.
func Decode(data []byte) ([]byte, error) {
	data = ToUTF8(data)
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	if mark := []byte("\n\ufeff"); bytes.Contains(data, mark) { // two files were joined
		data = bytes.ReplaceAll(data, mark, []byte("\n"))
	}
	if !IsText(data) {
		line := 1
		for l := range bytes.Lines(data) {
			if !IsText(l) {
				break
			}
			line++
		}
		return nil, fmt.Errorf("line %d is neither UTF-8 nor UTF-16 with a byte order mark; save the file as UTF-8",
			line)
	}
	return data, nil
}

// IsText reports whether data is UTF-8 without a zero byte.
func IsText(data []byte) bool {
	return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0
}

// Size words a number of bytes, as in "190.0 KiB".
func Size(n int64) string {
	switch {
	case n >= 1<<30:
		return fmt.Sprintf("%.1f GiB", float64(n)/(1<<30))
	case n >= 1<<20:
		return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
	case n >= 1<<10:
		return fmt.Sprintf("%.1f KiB", float64(n)/(1<<10))
	}
	return fmt.Sprintf("%d B", n)
}

// Count words a number of things, as in "1 file" and "2 files".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// HasScheme reports whether s starts like a URL, even a mistyped one. C:/dir does not.
func HasScheme(s string) bool {
	scheme, _, found := strings.Cut(s, ":/")
	return found && len(scheme) > 1 && !strings.ContainsAny(scheme, `/\.`)
}

// SplitList returns the items of a comma-separated list.
func SplitList(s string) []string {
	return strings.FieldsFunc(s, func(r rune) bool { return r == ',' })
}

// Visible spells out the characters that could steer a terminal or hide text, other than tabs and line feeds.
func Visible(s string) string {
	var b strings.Builder
	for _, c := range s {
		if c != '\t' && c != '\n' && (unicode.IsControl(c) || unicode.Is(unicode.Bidi_Control, c)) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(c), "'"))
		} else {
			b.WriteRune(c)
		}
	}
	return b.String()
}

// Placeholder returns the first that s holds of Flux, envsubst or Helm, such as ${NAME} or {{ .Values.x }}, or "".
func Placeholder(s string) string {
	if !strings.Contains(s, "${") && !strings.Contains(s, "{{") {
		return ""
	}
	return regexp.MustCompile(`\$\{[^}\n]+\}|\{\{[^\n]*?\}\}`).FindString(s)
}

// PlaceholderAdvice says what to do about one that nothing fills in.
func PlaceholderAdvice(placeholder string) string {
	return placeholder +
		" is a placeholder, which fission-krm does not fill in; write a value, and vary it under `overlays`"
}

// IsSOPSEncrypted reports whether a file of NAME=value lines has a value that SOPS has encrypted.
func IsSOPSEncrypted(data []byte) bool { return bytes.Contains(data, []byte("=ENC[AES256_GCM,")) }

// IsLFSPointer reports whether data stands in for a file that Git LFS has not fetched.
func IsLFSPointer(data []byte) bool {
	return len(data) < 1024 && bytes.HasPrefix(data, []byte("version https://git-lfs.github.com/spec/"))
}

// LFSAdvice follows the name of such a file.
const LFSAdvice = "is a Git LFS pointer, not the file itself; " +
	"run `git lfs pull`, or turn on LFS where the repository is checked out"
