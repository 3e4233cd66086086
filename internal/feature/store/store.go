// Package store keeps archives private inside the cluster. Package storeapi describes its protocol.
//
// An archive is streamed in and out, and gets its name only once all of it has been written and has that hash.
package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"sync"

	"github.com/fission-krm/fission-krm/internal/leaf/text"
)

// Store is the archives in a Backend.
type Store struct {
	Backend Backend
	// Quota bounds the sum of the archives' sizes. 0 means no bound.
	Quota int64

	// marking keeps a claim or a pin from coming between gc's last look at an archive and its removal.
	marking sync.RWMutex
	mu      sync.Mutex
	// reserved is the size of the uploads under way.
	reserved int64
}

var errWrongHash = errors.New("the content does not have the SHA-256 that its name says, so it was not stored")

func isSum(name string) bool {
	sum, err := hex.DecodeString(name)
	return err == nil && len(sum) == sha256.Size && hex.EncodeToString(sum) == name
}

func (s *Store) put(ctx context.Context, sum string, content io.Reader, size int64) error {
	release, err := s.reserve(ctx, sum, size)
	if err != nil {
		return err
	}
	defer release()
	verified := &verifier{content: content, left: size, hash: sha256.New(), want: sum}
	err = s.Backend.Put(ctx, archives, sum, verified, size)
	if verified.isWrong { // which the S3 client would bury in an error of its own
		return errWrongHash
	}
	return err
}

func (s *Store) reserve(ctx context.Context, sum string, size int64) (release func(), _ error) {
	if s.Quota == 0 {
		return func() {}, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	files, err := s.Backend.List(ctx, archives) // each time, since other replicas write too
	if err != nil {
		return nil, err
	}
	used := s.reserved
	for _, f := range files {
		if f.Name != sum {
			used += f.Size
		}
	}
	if size > s.Quota-used {
		return nil, fmt.Errorf("%w: it holds %s of its quota of %s, and this archive is %s", ErrFull, text.Size(used),
			text.Size(s.Quota), text.Size(size))
	}
	s.reserved += size
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.reserved -= size
	}, nil
}

// verifier fails in place of its last bytes if the hash is wrong, so that no backend ever gets a whole wrong archive.
type verifier struct {
	content io.Reader
	left    int64
	hash    hash.Hash
	want    string
	isWrong bool
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.content.Read(p)
	v.hash.Write(p[:n])
	v.left -= int64(n)
	if v.left <= 0 && hex.EncodeToString(v.hash.Sum(nil)) != v.want {
		v.isWrong = true
		return 0, errWrongHash
	}
	if v.left > 0 && errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (s *Store) stat(ctx context.Context, in Folder, sum string) (File, error) {
	content, file, err := s.Backend.Open(ctx, in, sum)
	if err != nil {
		return file, err
	}
	return file, content.Close()
}

// mark claims or pins an archive, or fails with fs.ErrNotExist.
func (s *Store) mark(ctx context.Context, in Folder, sum string) error {
	s.marking.RLock()
	defer s.marking.RUnlock()
	if _, err := s.stat(ctx, archives, sum); err != nil {
		return err
	}
	err := s.Backend.Put(ctx, in, sum, bytes.NewReader(nil), 0)
	if in == claims && errors.Is(err, ErrFull) { // A full store must not stop a release that adds nothing to it.
		return nil
	}
	return err
}
