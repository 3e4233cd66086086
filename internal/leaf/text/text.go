// Package text reads text as editors save it, and helps to word messages about it.
package text

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// Decode returns data as UTF-8 with LF line ends and no byte order mark.
// UTF-16 is known by its mark, or by the zero byte in its first character.
func Decode(data []byte) ([]byte, error) {
	if order, ok := utf16Order(data); ok {
		if endsInByteNewline := data[len(data)-1] == '\n' && data[len(data)-2] != 0; len(data)%2 != 0 || endsInByteNewline {
			return nil, errors.New("the file looks like UTF-16 but is cut short, or UTF-8 was appended to it; save it as UTF-8")
		}
		decoded, err := unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data)
		if err != nil {
			return nil, fmt.Errorf("reading UTF-16: %w; save the file as UTF-8", err)
		}
		data = decoded
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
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
		return nil, fmt.Errorf("line %d is neither UTF-8 nor UTF-16 text; save the file as UTF-8", line)
	}
	return data, nil
}

// IsText reports whether data is UTF-8 without a zero byte.
func IsText(data []byte) bool {
	return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0
}

// IsUTF16 reports whether Decode would read data as UTF-16.
func IsUTF16(data []byte) bool {
	_, ok := utf16Order(data)
	return ok
}

func utf16Order(data []byte) (unicode.Endianness, bool) {
	switch {
	case len(data) < 2:
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return unicode.LittleEndian, true
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return unicode.BigEndian, true
	}
	return unicode.LittleEndian, false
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
