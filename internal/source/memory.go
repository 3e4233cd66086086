package source

import (
	"bytes"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"time"
)

// NewMemoryRoot returns a root that holds only the files of s, and never reads the disk.
func NewMemoryRoot(s Snapshot) *Root {
	top := filepath.FromSlash("/snapshot")
	base := filepath.Join(top, filepath.FromSlash(s.Base))
	m := memory{}
	m.add(base, &memoryFile{children: map[string]*memoryFile{}})
	for _, name := range slices.Sorted(maps.Keys(s.Files)) {
		m.add(filepath.Join(base, filepath.FromSlash(name)), &memoryFile{data: s.Files[name]})
	}
	r := newRoot(m, base)
	r.dir, r.why = top, "the embedded sources"
	return r
}

type memory map[string]*memoryFile

func (m memory) add(p string, f *memoryFile) {
	f.name, m[p] = filepath.Base(p), f
	dir := filepath.Dir(p)
	if dir == p {
		return
	}
	if m[dir] == nil || !m[dir].IsDir() {
		m.add(dir, &memoryFile{children: map[string]*memoryFile{}})
	}
	m[dir].children[f.name] = f
}

func (m memory) readLink(string) (string, bool) { return "", false }

func (m memory) realPath(p string) (string, error) {
	_, err := m.stat(p)
	return p, err
}

func (m memory) stat(p string) (fs.FileInfo, error) {
	if m[p] == nil {
		return nil, fs.ErrNotExist
	}
	return m[p], nil
}

func (m memory) readDir(p string) (entries []fs.DirEntry, err error) {
	if m[p] == nil {
		return nil, fs.ErrNotExist
	}
	for _, name := range slices.Sorted(maps.Keys(m[p].children)) {
		entries = append(entries, fs.FileInfoToDirEntry(m[p].children[name]))
	}
	return entries, nil
}

func (m memory) open(p string) (handle, error) { return memoryHandle{bytes.NewReader(m[p].data)}, nil }

func (m memory) readInto(p string, buf []byte, _ int64) error {
	copy(buf, m[p].data)
	return nil
}

type memoryHandle struct{ *bytes.Reader }

func (memoryHandle) Close() error { return nil }

// memoryFile is an fs.FileInfo.
type memoryFile struct {
	name     string
	data     []byte
	children map[string]*memoryFile // nil for a regular file
}

func (f *memoryFile) Name() string       { return f.name }
func (f *memoryFile) Size() int64        { return int64(len(f.data)) }
func (f *memoryFile) ModTime() time.Time { return time.Time{} }
func (f *memoryFile) IsDir() bool        { return f.children != nil }
func (f *memoryFile) Sys() any           { return nil }

func (f *memoryFile) Mode() fs.FileMode {
	if f.IsDir() {
		return fs.ModeDir
	}
	return 0
}
