package secrets

import (
	"bytes"
	"encoding/base64"
	"strings"

	"github.com/fission-krm/fission-krm/internal/support/text"
)

// This file tells a private key from text about keys, which has the same markers around a part of one, or none.

var (
	ageKeyPattern = lazyPattern(`^KEY-(PQ-)?1[0-9A-Z]{3}`)
	// `\n` is how a line ends inside JSON, as in a cloud service account. JSON inside JSON doubles each backslash.
	lineEndPattern = lazyPattern(`\\+([rn]|u000[aAdD])`)
	headerPattern  = lazyPattern(`(Proc-Type|DEK-Info): \S+|(Version|Comment|Charset): .*`)
	base64Pattern  = lazyPattern(`[A-Za-z0-9+/]{16,}`)
)

// longestKey is more than the text of an RSA key of 8192 bits.
const longestKey = 16 << 10

// holdsPrivateKey looks at each KEY in one pass, since every byte of every archive comes through here.
func holdsPrivateKey(data []byte) bool {
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		data = text.ToUTF8(data) // as PowerShell saves text
	}
	if bytes.HasPrefix(data, []byte("PuTTY-User-Key-File-")) {
		return true
	}
	for offset := 0; ; offset += len("KEY") {
		i := bytes.Index(data[offset:], []byte("KEY"))
		if i < 0 {
			return false
		}
		offset += i
		before, rest := data[max(0, offset-40):offset], data[offset:]
		isPEM := bytes.HasSuffix(before, []byte("PRIVATE ")) && bytes.Contains(before, []byte("-----BEGIN "))
		if isPEM && startsWithPEMKey(rest) ||
			bytes.HasSuffix(before, []byte("AGE-SECRET-")) && ageKeyPattern().Match(rest) {
			return true
		}
	}
}

// startsWithPEMKey judges what follows "-----BEGIN PRIVATE " or the like.
func startsWithPEMKey(rest []byte) bool {
	const dashes = "-----"
	label, rest, _ := bytes.Cut(rest[:min(len(rest), longestKey)], []byte(dashes))
	if string(label) != "KEY" && string(label) != "KEY BLOCK" {
		return false
	}
	between, _, _ := bytes.Cut(rest, []byte(dashes))
	body := bodyOf(between)
	const shortest = 60 // an Ed25519 key has 64 characters
	if len(body) < shortest || strings.Trim(body, "Xx") == "" {
		return false
	}
	if whole := statedLength(body); whole > 0 && !bytes.Contains(between, []byte("Proc-Type")) {
		return len(body) > whole/2 // the first part of a key is what is public
	}
	const longerThanAnExample = 256
	return len(body) > longerThanAnExample || !bytes.Contains(between, []byte("..."))
}

// bodyOf returns the base64 that follows a marker, without what quotes, joins or comments out its lines.
func bodyOf(between []byte) string {
	between = lineEndPattern().ReplaceAll(between, []byte("\n"))
	between = headerPattern().ReplaceAll(bytes.ReplaceAll(between, []byte(`\`), nil), nil)
	const longestJoint, shortestFirstLine = 12, 40
	var body []byte
	end := 0
	for _, run := range base64Pattern().FindAllIndex(between, -1) {
		joint := bytes.Join(bytes.Fields(between[end:run[0]]), nil)
		if len(joint) > longestJoint || body == nil && run[1]-run[0] < shortestFirstLine {
			break
		}
		body, end = append(body, between[run[0]:run[1]]...), run[1]
	}
	return string(body)
}

// statedLength returns how many characters a key has at least, by what its start says, or 0 if that says nothing.
func statedLength(body string) int {
	start, _ := base64.StdEncoding.DecodeString(body[:20]) // it holds only base64
	const sequence, oneByteFollows, twoBytesFollow = 0x30, 0x81, 0x82
	size := 0
	switch {
	case bytes.HasPrefix(start, []byte("openssh-key-v1")):
		size = 230
	case start[0] != sequence:
	case start[1] == twoBytesFollow:
		size = int(start[2])<<8 | int(start[3])
	case start[1] == oneByteFollows:
		size = int(start[2])
	case start[1] < oneByteFollows:
		size = int(start[1])
	}
	return base64.StdEncoding.EncodedLen(size)
}

// keySearch looks for a private key in a stream.
type keySearch struct {
	// seam is the end of the last piece.
	seam     []byte
	hasFound bool
}

func (s *keySearch) Write(piece []byte) (int, error) {
	s.seam = append(s.seam, piece[:min(len(piece), longestKey)]...)
	s.hasFound = s.hasFound || holdsPrivateKey(s.seam) || holdsPrivateKey(piece)
	s.seam = append(s.seam[:0], piece[max(0, len(piece)-longestKey):]...)
	return len(piece), nil
}
