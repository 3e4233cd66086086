//go:build unix

package source

import (
	"io/fs"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/testkit"
)

func TestFIFOIsAnErrorAndNoHang(t *testing.T) {
	dir := testkit.Repo(t, files{"src/m": "", "other/m": ""})
	for _, name := range []string{"src/pipe", "other/.fissionignore"} {
		require.NoError(t, syscall.Mkfifo(filepath.Join(dir, name), 0o644))
	}
	for want, spec := range map[string]Spec{
		"src/pipe": {}, "src/pipe is": one(Part{File: "src/pipe"}), "other/.fissionignore": one(Part{Dir: "../other"}),
	} {
		_, err := scan(t, dir, spec)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, "a named pipe (FIFO)")
	}
}

// closed refuses every read. Modes on disk would not stop the root user.
type closed struct{ store }

func (closed) readInto(p string, _ []byte, _ int64) error {
	return &fs.PathError{Op: "open", Path: p, Err: syscall.EACCES}
}

func TestUnreadableFile(t *testing.T) {
	dir := testkit.Repo(t, files{"src/m": ""})
	tree, err := newRoot(closed{&disk{}}, dir).Select(t.Context(), one(Part{Dir: filepath.Join(dir, "src")}))
	require.NoError(t, err)
	_, err = tree.Scan(t.Context(), Visitor{})
	require.EqualError(t, err, "src/m: permission denied; make it readable for this user, or exclude it")
}
