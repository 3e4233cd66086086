package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// Volume is a Backend in a directory, for one replica.
type Volume struct {
	dir string
	// whole holds each archive's File as it was when its hash was last found right.
	whole *sync.Map
}

// incoming holds files while they are written.
const incoming Folder = "incoming"

// OpenVolume prepares a directory, and removes the uploads that a kill has cut short.
func OpenVolume(dir string) (Volume, error) {
	v := Volume{dir, &sync.Map{}}
	errs := []error{os.RemoveAll(v.path(incoming, ""))}
	for _, folder := range []Folder{archives, claims, pins, removals, incoming} {
		errs = append(errs, os.MkdirAll(v.path(folder, ""), 0o750))
	}
	return v, errors.Join(errs...)
}

func (v Volume) path(in Folder, name string) string { return filepath.Join(v.dir, string(in), name) }

// Open implements Backend.
func (v Volume) Open(_ context.Context, in Folder, name string) (io.ReadSeekCloser, File, error) {
	f, err := os.Open(v.path(in, name))
	if err != nil {
		return nil, File{}, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, File{}, errors.Join(err, f.Close())
	}
	file := File{name, info.Size(), info.ModTime()}
	if in == archives {
		if err := v.verify(f, file); err != nil {
			return nil, File{}, errors.Join(err, f.Close())
		}
	}
	return f, file, nil
}

// verify reads an archive once after each start or change, since a volume can lose a part of a file.
func (v Volume) verify(content io.ReaderAt, file File) error {
	if known, _ := v.whole.Load(file.Name); known == file {
		return nil
	}
	sum := sha256.New()
	if _, err := io.Copy(sum, io.NewSectionReader(content, 0, file.Size)); err != nil {
		return err
	}
	if hex.EncodeToString(sum.Sum(nil)) != file.Name {
		return fmt.Errorf("%w: its file is damaged", fs.ErrNotExist)
	}
	v.whole.Store(file.Name, file)
	return nil
}

// Put implements Backend.
func (v Volume) Put(_ context.Context, in Folder, name string, content io.Reader, _ int64) error {
	err := v.write(in, name, content)
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("%w: its volume has no room left", ErrFull)
	}
	return err
}

func (v Volume) write(in Folder, name string, content io.Reader) error {
	f, err := os.CreateTemp(v.path(incoming, ""), "")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = io.Copy(f, content)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), v.path(in, name)); err != nil {
		return err
	}
	folder, err := os.Open(v.path(in, ""))
	if err != nil {
		return err
	}
	_ = folder.Sync() // so that the name outlasts a power cut, where the file system can do that
	return folder.Close()
}

// Remove implements Backend.
func (v Volume) Remove(_ context.Context, in Folder, name string) error {
	if in == archives {
		v.whole.Delete(name)
	}
	return os.RemoveAll(v.path(in, name))
}

// List implements Backend.
func (v Volume) List(_ context.Context, in Folder) (files []File, _ error) {
	entries, err := os.ReadDir(v.path(in, ""))
	for _, e := range entries {
		if info, err := e.Info(); err == nil {
			files = append(files, File{e.Name(), info.Size(), info.ModTime()})
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return files, err
}
