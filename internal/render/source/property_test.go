package source

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fission-krm/fission-krm/internal/testkit"
)

func TestIgnoreFilesAgreeWithGit(t *testing.T) {
	git := testkit.Need(t, "git")
	tree := files{}
	for _, dir := range []string{"", "a/", "b/", "a/a/", "a/b/", "a/b/a/"} {
		for _, name := range []string{"a.x", "b.y", "ab", "c d"} {
			tree[dir+name] = ""
		}
	}
	paths := slices.Sorted(maps.Keys(tree))
	repo := testkit.Repo(t, nil)
	src := testkit.Command{Dir: filepath.Join(repo, "src"), Env: []string{"GIT_CONFIG_GLOBAL=" + os.DevNull,
		"GIT_CONFIG_NOSYSTEM=1", "XDG_CONFIG_HOME=" + repo}, Stdin: strings.Join(paths, "\n")}
	testkit.Write(t, src.Dir, tree)
	src.Run(t, git, "init", "-q")
	const segment = `(a|b|ab|\*|\*\*|\*\.x|a\*|\?|\[ab\]|\[!a\]\.y|c\\ d|c d)`
	lines := rapid.SliceOfN(rapid.StringMatching(`[!#]?/?`+segment+`(/`+segment+`){0,2}/? ?`), 0, 4)
	rapid.Check(t, func(rt *rapid.T) {
		for _, dir := range []string{"", "a/"} {
			patterns := strings.Join(lines.Draw(rt, dir+ignoreFile), "\n")
			testkit.Write(t, src.Dir, files{dir + ignoreFile: patterns, dir + ".gitignore": patterns})
		}
		ignored := strings.Split(src.Try(t, git, "-c", "core.ignoreCase=false", "check-ignore", "--stdin").Stdout, "\n")
		want := slices.DeleteFunc(slices.Clone(paths), func(p string) bool { return slices.Contains(ignored, p) })
		got := []string{}
		m, err := scan(t, repo, one(Part{Exclude: []string{".gitignore"}}))
		if !errors.Is(err, errNoFiles) {
			require.NoError(rt, err)
			for _, f := range m.Files {
				got = append(got, f.Path)
			}
		}
		require.Equal(rt, want, got)
	})
}

// Each of these is refused before anything is read.
func TestLimits(t *testing.T) {
	dir := testkit.Repo(t, files{"src/sparse": ""})
	require.NoError(t, os.Truncate(filepath.Join(dir, "src/sparse"), 5<<30))
	_, err := scan(t, dir, Spec{})
	require.ErrorContains(t, err, "5.0 GiB, over the limit of 2.0 GiB")

	var bomb bytes.Buffer
	w := zip.NewWriter(&bomb)
	_, err = w.CreateRaw(&zip.FileHeader{Name: "zeros", Method: zip.Deflate, UncompressedSize64: 1 << 63})
	require.NoError(t, errors.Join(err, w.Close()))
	_, err = scan(t, testkit.Repo(t, files{"a.zip": bomb.String()}),
		Spec{Parts: []Part{{File: "a.zip"}}, Lone: RepackOrPass})
	require.ErrorContains(t, err, "over the limit of 2.0 GiB")

	// Ten links to a directory of ten links, and so on: a billion paths, from a few entries on disk.
	fan := files{"d9/file": "", "src/l": "-> ../d0"}
	for i := range 90 {
		fan[fmt.Sprintf("d%d/l%d", i/10, i%10)] = fmt.Sprintf("-> ../d%d", i/10+1)
	}
	_, err = scan(t, testkit.Repo(t, fan), Spec{})
	require.ErrorContains(t, err, "src has more than 200000 files")
}
