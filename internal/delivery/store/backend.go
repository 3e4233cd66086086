package store

import (
	"context"
	"errors"
	"io"
	"time"
)

// Backend holds files in a few flat folders.
type Backend interface {
	// Open fails with fs.ErrNotExist for a file that is not there, or is damaged. If a refusal may hide the file,
	// the error is fs.ErrPermission too.
	Open(ctx context.Context, in Folder, name string) (io.ReadSeekCloser, File, error)
	// Put stores size bytes whole, or nothing if content fails. It fails with ErrFull if there is no room.
	Put(ctx context.Context, in Folder, name string, content io.Reader, size int64) error
	// Remove succeeds for a file that is not there.
	Remove(ctx context.Context, in Folder, name string) error
	List(ctx context.Context, in Folder) ([]File, error)
}

// File describes a file of a Backend.
type File struct {
	Name     string
	Size     int64
	Modified time.Time
}

// Folder is a folder of a Backend. In each, a file's name is the SHA-256 of an archive.
type Folder string

// The files other than archives are empty, and only their times count. A bucket cannot change an archive's own.
const (
	archives Folder = "archives"
	claims   Folder = "claims"
	pins     Folder = "pins"
	// removals has a file while gc is deciding on an archive, which tells the other replicas.
	removals Folder = "removals"
)

// ErrFull means that an archive does not fit.
var ErrFull = errors.New("the store is full")
