package archive_test

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/render/archive"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

func TestMain(m *testing.M) {
	testkit.SeedRapid()
	os.Exit(m.Run())
}

func selectInline(t require.TestingT, files testkit.Files, executable ...string) *source.Tree {
	tree, err := source.NewMemoryRoot(source.Snapshot{}).Select(context.Background(), source.Spec{
		Parts: []source.Part{{Files: files, Executable: executable}},
	})
	require.NoError(t, err)
	return tree
}

func build(t *testing.T, tree *source.Tree, request archive.Request) *archive.Archive {
	t.Helper()
	a, err := new(archive.Builder).Build(t.Context(), tree, request, source.Visitor{})
	require.NoError(t, err)
	return a
}

func read(t *testing.T, blob *archive.Blob) []byte {
	t.Helper()
	data, err := io.ReadAll(blob.Open(t.Context()))
	require.NoError(t, err)
	require.Equal(t, blob.SHA256, fmt.Sprintf("%x", sha256.Sum256(data)))
	require.Len(t, data, int(blob.Size))
	return data
}

func untar(t *testing.T, data []byte) testkit.Files {
	t.Helper()
	files, dirs := testkit.Files{}, map[string]bool{".": true}
	for r := tar.NewReader(bytes.NewReader(data)); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		require.NoError(t, err)
		name := strings.TrimSuffix(h.Name, "/")
		require.True(t, dirs[filepath.ToSlash(filepath.Dir(name))], "%s comes after its directory", name)
		require.False(t, dirs[name], "%s comes once", name)
		if dirs[name] = h.Typeflag == tar.TypeDir; !dirs[name] {
			content, err := io.ReadAll(r)
			require.NoError(t, err)
			files[name] = string(content)
		}
	}
}

// prose returns text that compresses about as code does.
func prose(seed byte, n int) string {
	words := strings.Fields("def return self import for in if else order total price items \n \n\t ( ) = : 0 1")
	var b strings.Builder
	for _, c := range []byte(testkit.Noise(seed, n)) {
		if b.WriteString(words[int(c)%len(words)] + " "); b.Len() >= n {
			break
		}
	}
	return b.String()
}

func goldenInputs() map[string]testkit.Files {
	many := testkit.Files{}
	for i := range 700 {
		many[fmt.Sprintf("lib/p%d/m%d.py", i%9, i)] = prose(byte(i), i*3)
	}
	return map[string]testkit.Files{
		"empty-file": {"__init__.py": ""},
		"script":     {"main.py": prose(1, 3000), "build.sh": "#!/bin/sh\ntrue\n"},
		"names": {"a b.txt": "1", "café/🙂.py": "2", "a/b": "3", "a.b": "4", "A": "5",
			strings.Repeat("long/", 60) + "name": "6"},
		"incompressible": {"noise": testkit.Noise(2, 100_000)},
		"blocks": {
			"text": prose(3, 400_000), "mixed": prose(4, 70_000) + testkit.Noise(5, 70_000) + prose(6, 70_000),
		},
		"streamed": {"zeros": strings.Repeat("\x00", 5<<20), "z": "after"},
		"many":     many,
	}
}

// These checksums are in users' repositories and clusters.
func TestGolden(t *testing.T) {
	inputs := goldenInputs()
	for _, cores := range []int{1, 7} {
		previous := runtime.GOMAXPROCS(cores)
		var got strings.Builder
		for _, name := range slices.Sorted(maps.Keys(inputs)) {
			tree := selectInline(t, inputs[name])
			literal := build(t, tree, archive.Request{LiteralLimit: 1 << 20})
			stored := build(t, tree, archive.Request{Format: archive.Stored}).Blob
			layer := build(t, tree, archive.Request{Format: archive.Layer}).Blob
			fmt.Fprintf(&got, "%s\n  hash    %s\n  literal %x\n  stored  %s\n  image   %s\n", name, literal.Hash,
				sha256.Sum256(literal.Literal), stored.SHA256, archive.NewImage(layer).Digest())

			for _, zipped := range [][]byte{literal.Literal, read(t, stored)} {
				files, _ := testkit.Unzip(t, zipped)
				assert.True(t, maps.Equal(inputs[name], files), name)
			}
			assert.True(t, maps.Equal(inputs[name], untar(t, read(t, layer))), name)
		}
		runtime.GOMAXPROCS(previous)
		testkit.Golden(t, "testdata/checksums.golden", got.String())
	}
}

func TestLiteralLimitIsExact(t *testing.T) {
	for _, files := range []testkit.Files{
		{"a": testkit.Noise(1, 5000), "b/c": "x"}, {"a": prose(1, 50_000), "b": prose(2, 600_000)},
	} {
		tree := selectInline(t, files)
		size := len(build(t, tree, archive.Request{LiteralLimit: 1 << 20}).Literal)
		assert.Len(t, build(t, tree, archive.Request{LiteralLimit: size, Format: archive.Stored}).Literal, size)
		over := build(t, tree, archive.Request{LiteralLimit: size - 1, Format: archive.Stored})
		assert.Nil(t, over.Literal)
		assert.NotNil(t, over.Blob, "the same pass makes what replaces the literal")
	}
}

func TestBlobNeverCompletesWithOtherBytes(t *testing.T) {
	dir := testkit.Repo(t, testkit.Files{"src/a": prose(1, 600_000), "src/z": "before"})
	root, err := source.NewRoot(dir)
	require.NoError(t, err)
	tree, err := root.Select(t.Context(), source.Spec{Parts: []source.Part{{Dir: filepath.Join(dir, "src")}}})
	require.NoError(t, err)
	blob := build(t, tree, archive.Request{Format: archive.Stored}).Blob

	// An edit that neither size nor time gives away.
	path := filepath.Join(dir, "src/z")
	info, err := os.Stat(path)
	require.NoError(t, err)
	testkit.Write(t, dir, testkit.Files{"src/z": "after!"})
	require.NoError(t, os.Chtimes(path, info.ModTime(), info.ModTime()))

	data, err := io.ReadAll(blob.Open(t.Context()))
	require.ErrorIs(t, err, archive.ErrChanged)
	assert.Less(t, int64(len(data)), blob.Size)
}

func TestWhiteoutNameIsRefusedInAnImage(t *testing.T) {
	_, err := new(archive.Builder).Build(t.Context(), selectInline(t, testkit.Files{"a/.wh.b": ""}),
		archive.Request{Format: archive.Layer}, source.Visitor{})
	require.ErrorContains(t, err, "a/.wh.b: in an OCI image")
}

func TestMoreFilesThanAPlainZipHolds(t *testing.T) {
	files := testkit.Files{}
	for i := range 66_000 {
		files[fmt.Sprint(i, ".txt")] = ""
	}
	got, _ := testkit.Unzip(t, read(t, build(t, selectInline(t, files), archive.Request{Format: archive.Stored}).Blob))
	assert.Len(t, got, len(files))
}
