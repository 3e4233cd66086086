package archive_test

import (
	"io/fs"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fission-krm/fission-krm/internal/render/archive"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// Only a file's name has a dot, so no path is both a file and a directory.
var paths = rapid.StringMatching(`([ab é🙂*\n]{1,2}/){0,3}[ab é🙂*\n]{1,3}\.x`)

func drawFiles(t *rapid.T) testkit.Files {
	content := rapid.Custom(func(t *rapid.T) string {
		seed, size := rapid.Byte().Draw(t, "seed"), rapid.SampledFrom([]int{0, 1, 100, 5000, 70_000}).Draw(t, "size")
		return rapid.SampledFrom([]func(byte, int) string{prose, testkit.Noise}).Draw(t, "kind")(seed, size)
	})
	return rapid.MapOfN(paths, content, 1, 6).Draw(t, "files")
}

func TestArchivesRoundTrip(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		files := drawFiles(rt)
		program := rapid.SampledFrom(slices.Sorted(maps.Keys(files))).Draw(rt, "program")
		tree := selectInline(rt, files, source.Escape(program))
		literal := build(t, tree, archive.Request{LiteralLimit: 1 << 20}).Literal
		require.Equal(rt, literal, build(t, tree, archive.Request{LiteralLimit: 1 << 21}).Literal,
			"neither a used compressor nor the limit shows in the bytes")
		for _, zipped := range [][]byte{
			literal, read(t, build(t, tree, archive.Request{Format: archive.Stored}).Blob),
		} {
			got, modes := testkit.Unzip(t, zipped)
			require.True(rt, maps.Equal(files, got))
			require.Equal(rt, fs.FileMode(0o755), modes[program])
		}
		require.True(rt,
			maps.Equal(files, untar(t, read(t, build(t, tree, archive.Request{Format: archive.Layer}).Blob))))
	})
}

func TestHashChangesWithPathModeAndContentOnly(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		files := drawFiles(rt)
		hash := build(t, selectInline(rt, files), archive.Request{}).Hash
		for _, request := range []archive.Request{
			{LiteralLimit: 1 << 20}, {LiteralLimit: 1, Format: archive.Stored}, {Format: archive.Layer},
		} {
			require.Equal(rt, hash, build(t, selectInline(rt, files), request).Hash)
		}
		littered := maps.Clone(files)
		littered["a/__pycache__/x.pyc"] = "x"
		require.Equal(rt, hash, build(t, selectInline(rt, littered), archive.Request{}).Hash)

		name := rapid.SampledFrom(slices.Sorted(maps.Keys(files))).Draw(rt, "name")
		var executable []string
		switch rapid.SampledFrom([]string{"path", "mode", "content", "file"}).Draw(rt, "change") {
		case "path":
			files[name+"x"] = files[name]
			delete(files, name)
		case "mode":
			executable = []string{source.Escape(name)}
		case "content":
			files[name] += "\x00"
		default:
			files[name+"x"] = ""
		}
		require.NotEqual(rt, hash, build(t, selectInline(rt, files, executable...), archive.Request{}).Hash)
	})
}
