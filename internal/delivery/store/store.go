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
	"io/fs"
	"net/http"
	"sync"
	"time"

	"github.com/fission-krm/fission-krm/internal/delivery/store/storeapi"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Store is the archives in a Backend.
type Store struct {
	Backend Backend
	// Quota bounds the sum of the archives' sizes. 0 means no bound.
	Quota int64

	// marking lets a claim or a pin wait for this replica's own gc, where another's would make it try again.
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
	if err != nil {
		return err
	}
	return s.mark(ctx, claims, sum) // a gc may have been about to remove an earlier copy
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
//
// It writes its mark and then looks for a removal, and gc writes its removal and then looks for marks.
// So at least one of them sees the other, on whichever replicas they run.
func (s *Store) mark(ctx context.Context, in Folder, sum string) error {
	s.marking.RLock()
	defer s.marking.RUnlock()
	if _, err := s.stat(ctx, archives, sum); err != nil {
		return err
	}
	err := s.Backend.Put(ctx, in, sum, bytes.NewReader(nil), 0)
	if in == claims && errors.Is(err, ErrFull) { // A full store must not stop a release that adds nothing to it.
		return nil
	} else if err != nil {
		return err
	}
	switch removal, err := s.stat(ctx, removals, sum); {
	case err == nil && time.Since(removal.Modified) < removalLifetime:
		return storeapi.Refusal{Status: http.StatusServiceUnavailable,
			Message: "gc is removing this archive; try again"}
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	}
	_, err = s.stat(ctx, archives, sum)
	return err
}
