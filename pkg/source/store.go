package source

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// store is where files come from: the disk, or copies held in memory. Paths are absolute.
type store interface {
	realPath(p string) (string, error)
	readLink(p string) (target string, isLink bool)
	stat(p string) (fs.FileInfo, error)
	readDir(p string) ([]fs.DirEntry, error)
	open(p string) (handle, error)
	// readInto fills buf with the whole file, which must still be as stat described it.
	readInto(p string, buf []byte, modTime int64) error
}

type handle interface {
	io.ReadCloser
	io.ReaderAt
}

// ErrChanged means that a file is no longer what it was when it was first looked at.
var ErrChanged = errors.New("the file changed while it was being read; wait for whatever writes it, then run again")

type disk struct{}

func (disk) realPath(p string) (string, error)       { return filepath.EvalSymlinks(p) }
func (disk) stat(p string) (fs.FileInfo, error)      { return os.Stat(p) }
func (disk) readDir(p string) ([]fs.DirEntry, error) { return os.ReadDir(p) }
func (disk) open(p string) (handle, error)           { return os.OpenFile(p, openFlags, 0) }

func (disk) readLink(p string) (string, bool) {
	target, err := os.Readlink(p)
	return target, err == nil
}
