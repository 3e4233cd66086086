package source

import (
	"io/fs"
	"path"
	"path/filepath"
	"testing/fstest"
)

// NewMemoryRoot returns a root that holds only the files of s, and never reads the disk.
func NewMemoryRoot(s Snapshot) *Root {
	top := filepath.FromSlash("/snapshot")
	base := filepath.Join(top, filepath.FromSlash(s.Base))
	files := fstest.MapFS{inMemory(base): {Mode: fs.ModeDir}}
	for name, data := range s.Files {
		files[inMemory(filepath.Join(base, filepath.FromSlash(name)))] = &fstest.MapFile{Data: data}
	}
	r := newRoot(memory{files}, base)
	r.dir, r.why = top, "the embedded sources"
	return r
}

// inMemory returns the name that an fs.FS has for an absolute path.
func inMemory(p string) string { return path.Join(".", filepath.ToSlash(p)) }

type memory struct{ files fstest.MapFS }

func (m memory) readLink(string) (string, bool)          { return "", false }
func (m memory) stat(p string) (fs.FileInfo, error)      { return m.files.Stat(inMemory(p)) }
func (m memory) readDir(p string) ([]fs.DirEntry, error) { return m.files.ReadDir(inMemory(p)) }

func (m memory) realPath(p string) (string, error) {
	_, err := m.stat(p)
	return p, err
}

func (m memory) open(p string) (handle, error) {
	file, err := m.files.Open(inMemory(p))
	opened, _ := file.(handle) // only regular files are opened
	return opened, err
}

func (m memory) readInto(p string, buf []byte, _ int64) error {
	copy(buf, m.files[inMemory(p)].Data)
	return nil
}
