package source

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"hash/crc32"
	"io"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	// A larger file is streamed, and read once more for each archive format written.
	maxHeldFile = 4 << 20
	// maxCached bounds the memory for files that several trees share.
	maxCached    = 48 << 20
	streamBuffer = 256 << 10
)

// blob is the content of one file: in a store, or from an opener.
type blob struct {
	store  store
	path   string
	opener func() (io.ReadCloser, error)

	size    int64
	modTime int64

	uses   atomic.Int32 // by how many trees
	loaded sync.Once    // only for a shared blob
	kept   bool
	digest digest
	err    error
}

// digest is all that is learnt by reading a file.
type digest struct {
	sha256 [sha256.Size]byte
	crc32  uint32
	// head is the whole of a file that is held, and otherwise its first piece.
	head []byte
}

func textBlob(content string) *blob {
	return &blob{size: int64(len(content)), opener: func() (io.ReadCloser, error) {
		return io.NopCloser(strings.NewReader(content)), nil
	}}
}

func (b *blob) open() (io.ReadCloser, error) {
	if b.store != nil {
		return b.store.open(b.path)
	}
	return b.opener()
}

// readInto fills buf, which has the blob's size.
func (b *blob) readInto(buf []byte) error {
	if b.store != nil {
		return b.store.readInto(b.path, buf, b.modTime)
	}
	r, err := b.opener()
	if err != nil {
		return err
	}
	defer r.Close()
	if _, err := io.ReadFull(r, buf); err != nil {
		return err
	}
	return expectEnd(r) // where a zip checks its CRC
}

// held returns the content, or nil if it is too large to hold or cannot be read. Scan reports the latter.
func (b *blob) held() []byte {
	data := make([]byte, b.heldSize())
	if b.size > maxHeldFile || b.readInto(data) != nil {
		return nil
	}
	return data
}

func expectEnd(r io.Reader) error {
	n, err := r.Read(make([]byte, 1))
	switch {
	case n > 0:
		return ErrChanged
	case errors.Is(err, io.EOF):
		return nil
	}
	return err
}

// stream hands the content to use, piece by piece.
func (b *blob) stream(use func(piece []byte) error) error {
	r, err := b.open()
	if err != nil {
		return err
	}
	defer r.Close()
	buf := make([]byte, min(streamBuffer, b.size))
	for rest := b.size; rest > 0; {
		n, err := io.ReadFull(r, buf[:min(rest, streamBuffer)])
		if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
			return ErrChanged
		} else if err != nil {
			return err
		}
		if err := use(buf[:n]); err != nil {
			return err
		}
		rest -= int64(n)
	}
	if err := expectEnd(r); err != nil || b.store == nil {
		return err
	}
	now, err := b.store.stat(b.path)
	if err == nil && now.ModTime().UnixNano() != b.modTime {
		return ErrChanged
	}
	return err
}

// load reads the blob into buf, or streams it if it is too large to hold.
func (b *blob) load(buf []byte, cancelled func() error) (digest, error) {
	if b.size <= maxHeldFile {
		if err := b.readInto(buf); err != nil {
			return digest{}, err
		}
		return digest{sha256.Sum256(buf), crc32.ChecksumIEEE(buf), buf}, nil
	}
	var d digest
	sum := sha256.New()
	err := b.stream(func(piece []byte) error {
		if d.head == nil {
			d.head = bytes.Clone(piece)
		}
		sum.Write(piece)
		d.crc32 = crc32.Update(d.crc32, crc32.IEEETable, piece)
		return cancelled()
	})
	sum.Sum(d.sha256[:0])
	return d, err
}

// loadShared reads the blob once for all trees that use it. It reports false
// if there is only one, or no room is left to keep the content.
func (b *blob) loadShared(cached *atomic.Int64, cancelled func() error) bool {
	if b.uses.Load() < 2 {
		return false
	}
	b.loaded.Do(func() {
		b.kept = cached.Add(b.heldSize()) <= maxCached || b.size > maxHeldFile
		if b.kept {
			b.digest, b.err = b.load(make([]byte, b.heldSize()), cancelled)
		}
	})
	return b.kept
}
