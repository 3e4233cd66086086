package source

import (
	"bytes"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"time"
)

// Record makes the root remember every file that a render depends on, for Recorded.
func (r *Root) Record() { r.recorded = map[string]bool{} }

// record notes that a render depends on a file's content, or only on its being there.
func (r *Root) record(p string, content bool) {
	if r.recorded == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.recorded[p] = r.recorded[p] || content
}

// Snapshot is a copy of the files that a render needs. Paths are slash-separated.
type Snapshot struct {
	// Base is the project's directory, relative to the root.
	Base string
	// Files maps paths, relative to the project's directory, to their content.
	Files map[string][]byte
}

// Recorded returns the files read since Record, relative to the absolute directory dir.
func (r *Root) Recorded(dir string) (Snapshot, error) {
	s := Snapshot{Base: prefixFrom(r.dir, dir), Files: map[string][]byte{}}
	for _, p := range slices.Sorted(maps.Keys(r.recorded)) {
		rel, err := filepath.Rel(dir, p)
		if err != nil {
			return s, err
		}
		if !r.recorded[p] { // a glob matched it, and then it was left out: it may be a secret
			s.Files[filepath.ToSlash(rel)] = []byte(GeneratedHeader + "\n")
		} else if s.Files[filepath.ToSlash(rel)], err = r.ReadFile(p); err != nil {
			return s, err
		}
	}
	return s, nil
}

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
