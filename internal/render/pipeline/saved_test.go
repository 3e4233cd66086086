package pipeline_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := files{
		"fission.yaml": testkit.Config(fromSpecs + python + `
  - name: a
    deployment: {dir: src/a}
    envFile: a.env
    executor: newdeploy
    env:
      TEXT: |
        two
        lines é🙂
    triggers: [{http: {path: /a, methods: [GET]}}]`),
		"a.env": "# note\nA=é\nB=\"x\ny\"\n", "src/a/.fissionignore": "é.log\nskip/\n",
		"specs/.specignore": "old.yaml\n", "specs/f.yaml": specOf("f", "include: [src/b]"),
	}
	rest := files{"src/a/é.log": "", "src/a/skip/x": "", "specs/old.yaml": "]"}
	want := render(t, project(t, "", clean, rest))
	crlf := func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) func(string) string {
		return func(s string) string {
			encoded, err := unicode.UTF16(order, bom).NewEncoder().String(crlf(s))
			require.NoError(t, err)
			return encoded
		}
	}
	for name, save := range map[string]func(string) string{
		"BOM": func(s string) string { return "\ufeff" + s }, "CRLF": crlf, "CR": func(s string) string {
			return strings.ReplaceAll(s, "\n", "\r")
		},
		"no final newline":                func(s string) string { return strings.TrimSuffix(s, "\n") },
		"blank lines and a comment first": func(s string) string { return "\n\n# é\n" + s },
		"joined, each with a BOM":         func(s string) string { return "\ufeff# first\n\ufeff" + s },
		"PowerShell":                      utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":                        utf16(unicode.BigEndian, unicode.UseBOM),
	} {
		saved := files{}
		for path, content := range clean {
			saved[path] = save(content)
		}
		assert.Equal(t, want.yaml, render(t, project(t, "", saved, rest)).yaml, name)
	}

	asJSON, err := yaml.YAMLToJSON([]byte(clean["fission.yaml"]))
	require.NoError(t, err)
	indented, err := json.MarshalIndent(json.RawMessage(asJSON), "", "\t")
	require.NoError(t, err)
	for name, written := range map[string]string{
		"JSON":                 strings.NewReplacer("🙂", `\ud83d\ude42`, "src/a", `src\/a`).Replace(string(indented)),
		"JSON with its schema": strings.Replace(string(indented), "{", `{"$schema": "fission.schema.json",`, 1),
		"document marks":       "---\n" + clean["fission.yaml"] + "...\n---\n",
		"letter case": strings.NewReplacer("newdeploy", "NewDeploy", "GET",
			"get").Replace(clean["fission.yaml"]),
		"Windows paths": strings.NewReplacer("src/a", `.\src\a\`, "dir: specs",
			"dir: specs/").Replace(clean["fission.yaml"]),
		"anchors, merged": strings.NewReplacer("{environment: python}", "&d {environment: &p python}",
			"name: python", "name: *p", "- name: a", "- <<: *d\n    name: a").Replace(clean["fission.yaml"]),
	} {
		saved := maps.Clone(clean)
		saved["fission.yaml"] = written
		assert.Equal(t, want.yaml, render(t, project(t, "", saved, rest)).yaml, name)
	}

	for path := range clean {
		saved := maps.Clone(clean)
		saved[path] += "# caf\xe9\n"
		err := failure(t, project(t, "", saved, rest))
		assert.ErrorContains(t, err, path)
		assert.ErrorContains(t, err, "save the file as UTF-8")
		saved[path] = utf16(unicode.LittleEndian, unicode.IgnoreBOM)(clean[path])
		assert.ErrorContains(t, failure(t, project(t, "", saved, rest)), "nor UTF-16 with a byte order mark", path)
	}
	for _, path := range []string{"src/a/.fissionignore", "specs/.specignore"} {
		for _, pattern := range []string{`old\a.txt`, `old\`, `old\*`} {
			out := render(t, project(t, "", clean, rest, files{path: clean[path] + "# a\\b\n" + pattern}))
			assert.Contains(t, out.result.Diagnostics.Error(), fmt.Sprintf("%s:%d: a backslash is an escape here", path,
				strings.Count(clean[path], "\n")+2), pattern)
		}
	}
}

func TestConfigLimits(t *testing.T) {
	require.ErrorContains(t, failure(t, project(t, " {}\n#"+strings.Repeat("x", config.MaxSize))),
		"over the limit of 4.0 MiB")
	chain := files{}
	for i := range config.MaxFromDepth + 1 {
		chain[strings.Repeat("a", i+1)] = testkit.Config(" {from: " + strings.Repeat("a", i+2) + "}")
	}
	require.ErrorContains(t, failure(t, project(t, " {from: a}", chain)), "through more than 16 other configs")
}
