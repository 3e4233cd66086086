package node

import (
	"encoding/json"
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
	yaml11 "sigs.k8s.io/yaml"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	_ = flag.Set("rapid.checks", "2000")
	os.Exit(m.Run())
}

func texts() *rapid.Generator[string] {
	return rapid.OneOf(
		rapid.StringMatching(`[a-z/][a-zA-Z0-9_./+=:@-]{0,12}`),
		rapid.StringMatching(`[ -~]{0,6}`),
		rapid.SampledFrom([]string{"yes", "Null", "1e3", "a: b", "a:", "a\nb", "é", "0x1F", strings.Repeat("word ", 40),
			strings.Repeat("QUJD", 300)}),
	)
}

func tree(t *rapid.T, depth int) *Node {
	switch kind := rapid.IntRange(0, min(5, 2+3*depth)).Draw(t, "kind"); kind {
	case 0, 1:
		return String(texts().Draw(t, "text"))
	case 2:
		return rapid.SampledFrom([]*Node{Int(0), Int(-3), Int(65535), Bool(true)}).Draw(t, "scalar")
	case 3:
		list := List()
		for range rapid.IntRange(0, 2).Draw(t, "items") {
			list.Content = append(list.Content, Clone(tree(t, depth-1)))
		}
		return list
	}
	m := Map()
	for range rapid.IntRange(0, 2).Draw(t, "keys") {
		Set(m, Clone(tree(t, depth-1)), texts().Draw(t, "key"))
	}
	return m
}

func TestEncodeAgreesWithTheLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		doc := Map(F("spec", tree(t, 3)))
		want, err := libraryFormat(doc)
		require.NoError(t, err)
		got, err := Encode(doc)
		require.NoError(t, err)
		require.Equal(t, string(want), string(got))
	})
}

func TestAnyStringSurvivesBothYAMLVersions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.OneOf(texts(), rapid.String()).Draw(t, "text")
		encoded, err := Encode(Map(S("v", want)))
		require.NoError(t, err)
		docs, err := Parse(encoded)
		require.NoError(t, err)
		require.Equal(t, want, Text(docs[0], "v"))
		asJSON, err := yaml11.YAMLToJSON(encoded)
		require.NoError(t, err)
		var got struct{ V string }
		require.NoError(t, json.Unmarshal(asJSON, &got))
		require.Equal(t, want, got.V)
	})
}

func TestParseReadsEverySpelling(t *testing.T) {
	const want = "{1:a{1:x1:11:y5:/🙂}1:b{1:x2:161:y5:/🙂}}"
	for _, text := range []string{
		"a: {x: 1, y: /🙂}\nb: {x: 16, y: /🙂}",
		"# c\n---\na: &a {y: '/🙂', x: 1.0, z: null}\nb:\n  x: 0x10\n  <<: [*a]\n...\n---\n",
		`{"b": {"y": "\/\ud83d\ude42", "x": 16}, "a": {"x": 1, "y": "/🙂"}}`,
	} {
		docs, err := Parse([]byte(text))
		require.NoError(t, err)
		require.Len(t, docs, 1)
		assert.Equal(t, want, Canonical(docs[0]))
	}
}

func TestAliasBombIsRefused(t *testing.T) {
	bomb := "a: &a [x, x, x, x, x, x, x, x, x]\n"
	for c := 'b'; c <= 'z'; c++ {
		bomb += string(c) + ": &" + string(c) + " [" + strings.Repeat("*"+string(c-1)+", ", 9) + "]\n"
	}
	_, err := Parse([]byte(bomb))
	require.ErrorContains(t, err, "aliases expand to more than")

	_, err = Parse([]byte("a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a, ", 1000) + "]"))
	require.ErrorContains(t, err, "aliases expand to more than")
}

func FuzzParse(f *testing.F) {
	f.Add([]byte("a: &a {b: [1, 'x']}\nc: {<<: *a}\n---\n"))
	f.Add([]byte("\xff\xfea\x00:\x00"))
	f.Add([]byte(`{"a": "\/\ud83d\ude42"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		docs, _ := Parse(data)
		for _, doc := range docs {
			require.Equal(t, Canonical(doc), Canonical(Clone(doc)))
			_, _ = Encode(Bare(doc))
		}
	})
}

func TestTheEstimateOfValuesIsAnUpperBound(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"a", "- ", "-\n", "? ", ": ", ":", ",", "[", "]", "{", "}", "\n", "  ", "'b'", "-\u2028",
	})
	var count func(*Node) int
	count = func(n *Node) int {
		total := 1
		for _, child := range n.Content {
			total += count(child)
		}
		return total
	}
	rapid.Check(t, func(t *rapid.T) {
		for _, parts := range rapid.SliceOfN(rapid.SliceOfN(pieces, 1, 8), 50, 50).Draw(t, "texts") {
			data := []byte(strings.Join(parts, ""))
			if docs, _ := Parse(data); len(docs) == 1 {
				require.LessOrEqual(t, count(docs[0]), EstimateValues(data), "%q", data)
			}
		}
	})
}
