package source

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// store is where files come from: the disk, or copies held in memory. Paths are absolute,
// and those that are read are free of links.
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

// disk reads through os.Root, so that a link which appears after a path was resolved cannot lead out either.
type disk struct {
	boundary string // empty if there is none
	// recent holds open directories. os.Root walks a path a step at a time, and files are read in path order.
	recent sync.Pool
}

type openDir struct {
	path string
	*os.Root
}

// inDir calls use with the open directory. The garbage collector closes those that are left in the pool.
func inDir[Result any](d *disk, dir string, use func(*os.Root) (Result, error)) (result Result, err error) {
	open, _ := d.recent.Get().(*openDir)
	if open == nil || open.path != dir {
		last := open
		if last != nil {
			defer last.Close()
		}
		open = &openDir{path: dir}
		if open.Root, err = d.openDir(dir, last); err != nil {
			return result, err
		}
	}
	defer d.recent.Put(open)
	return use(open.Root)
}

// openDir starts from the last one that was open, if that is the parent.
func (d *disk) openDir(dir string, last *openDir) (*os.Root, error) {
	if last != nil && last.path == filepath.Dir(dir) && d.boundary != "" {
		return last.OpenRoot(filepath.Base(dir))
	}
	boundary := cmp.Or(d.boundary, dir)
	top, err := os.OpenRoot(boundary)
	if err != nil || dir == boundary {
		return top, err
	}
	defer top.Close()
	rel, err := filepath.Rel(boundary, dir)
	if err != nil {
		return nil, err
	}
	return top.OpenRoot(rel)
}

func (*disk) realPath(p string) (string, error) { return filepath.EvalSymlinks(p) }

func (*disk) readLink(p string) (string, bool) {
	target, err := os.Readlink(p)
	return target, err == nil
}

func (d *disk) stat(p string) (fs.FileInfo, error) {
	dir, name := filepath.Dir(p), filepath.Base(p)
	if p == d.boundary || p == dir {
		dir, name = p, "."
	}
	return inDir(d, dir, func(dir *os.Root) (fs.FileInfo, error) { return dir.Stat(name) })
}

func (d *disk) readDir(p string) ([]fs.DirEntry, error) {
	return inDir(d, p, func(dir *os.Root) ([]fs.DirEntry, error) { return fs.ReadDir(dir.FS(), ".") })
}

func (d *disk) openFile(p string) (*os.File, error) {
	return inDir(d, filepath.Dir(p), func(dir *os.Root) (*os.File, error) {
		// Without O_NONBLOCK, opening a file that has just become a FIFO would hang.
		return dir.OpenFile(filepath.Base(p), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	})
}

func (d *disk) open(p string) (handle, error) { return d.openFile(p) }

func (d *disk) readInto(p string, buf []byte, modTime int64) error {
	f, err := d.openFile(p)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := io.ReadFull(f, buf); errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return ErrChanged
	} else if err != nil {
		return err
	}
	now, err := f.Stat()
	if err == nil && (now.Size() != int64(len(buf)) || now.ModTime().UnixNano() != modTime) {
		return ErrChanged
	}
	return err
}
