package archive

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zip"

	"github.com/fission-krm/fission-krm/internal/render/source"
)

// deflateLevel is part of the format: another level gives other bytes. On
// Python source it takes a third less time than the default, for 9% more bytes.
const deflateLevel = 2

// What a zip adds to its files, besides each path twice.
const (
	entryOverhead = 30 + 46
	zipOverhead   = 22
)

// surelyFits reports whether a literal would fit even if nothing compressed.
func surelyFits(tree *source.Tree, limit int) bool {
	return tree.Size()+2*tree.PathBytes()+int64(tree.Len())*entryOverhead+zipOverhead <= int64(limit)
}

// literal compresses files in any order, and gives up once they pass the limit.
type literal struct {
	raw     bool
	limit   int64
	shared  *sharedFiles
	total   atomic.Int64
	entries []*packedFile // by Content.Index

	// scratch holds the deflated files until they are zipped. Fresh memory costs more than the copy into it.
	mu      sync.Mutex
	scratch *[]byte
}

type packedFile struct {
	source.File
	stored []byte // deflated only if that is shorter
}

var scratches = sync.Pool{New: func() any { return new([]byte) }}

// keep returns a copy of data that is valid until release.
func (l *literal) keep(data []byte) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	*l.scratch = append(*l.scratch, data...)
	return (*l.scratch)[len(*l.scratch)-len(data):]
}

func (l *literal) release() {
	*l.scratch = (*l.scratch)[:0]
	scratches.Put(l.scratch)
}

func newLiteral(tree *source.Tree, limit int, shared *sharedFiles) *literal {
	l := &literal{raw: tree.Raw(), limit: int64(limit), shared: shared, entries: make([]*packedFile, tree.Len())}
	l.scratch, _ = scratches.Get().(*[]byte)
	if !l.raw {
		l.total.Store(zipOverhead)
	}
	return l
}

func (l *literal) add(c *source.Content) error {
	if l.total.Load() > l.limit {
		return nil
	}
	var stored []byte
	var err error
	overhead := entryOverhead + 2*len(c.Path)
	switch {
	case l.raw:
		overhead = 0
		stored, err = plain(c, l.limit)
	case c.Shared:
		stored, err = l.shared.pack(c, l.limit)
	default:
		stored, err = pack(c, l.limit, l.keep)
	}
	if errors.Is(err, errTooLarge) {
		l.total.Add(l.limit + 1)
		return nil
	}
	l.total.Add(int64(overhead + len(stored)))
	l.entries[c.Index] = &packedFile{c.File, stored}
	return err
}

// bytes returns the literal, or nil if it is over the limit.
func (l *literal) bytes() ([]byte, error) {
	if l.total.Load() > l.limit {
		return nil, nil
	}
	if l.raw {
		return l.entries[0].stored, nil
	}
	out := bytes.NewBuffer(make([]byte, 0, l.total.Load()))
	zw := zip.NewWriter(out)
	for _, e := range l.entries {
		if e == nil { // left out by its content
			continue
		}
		w, err := createEntry(zw, e.File, int64(len(e.stored)))
		if err != nil {
			return nil, err
		}
		if _, err := w.Write(e.stored); err != nil {
			return nil, err
		}
	}
	err := zw.Close()
	return out.Bytes(), err
}

var errTooLarge = errors.New("over the literal limit")

// compressor is a deflate encoder with a bounded output buffer.
type compressor struct {
	encoder *flate.Writer
	out     []byte
	limit   int64
}

var compressors = sync.Pool{New: func() any {
	encoder, _ := flate.NewWriter(nil, deflateLevel) // fails only for an invalid level
	return &compressor{encoder: encoder}
}}

func (z *compressor) Write(p []byte) (int, error) {
	if int64(len(z.out)+len(p)) > z.limit {
		return 0, errTooLarge
	}
	z.out = append(z.out, p...)
	return len(p), nil
}

// pack returns the file as a literal stores it. keep copies the compressor's output.
func pack(c *source.Content, limit int64, keep func([]byte) []byte) ([]byte, error) {
	z, _ := compressors.Get().(*compressor)
	defer compressors.Put(z)
	z.out, z.limit = z.out[:0], min(limit, c.Size-1)
	z.encoder.Reset(z)
	_, err := c.WriteTo(z.encoder)
	if err == nil {
		err = z.encoder.Close()
	}
	if errors.Is(err, errTooLarge) {
		return plain(c, limit)
	}
	return keep(z.out), err
}

func plain(c *source.Content, limit int64) ([]byte, error) {
	if c.Size > limit {
		return nil, errTooLarge
	}
	out := bytes.NewBuffer(make([]byte, 0, c.Size))
	_, err := c.WriteTo(out)
	return out.Bytes(), err
}

// sharedFiles remembers what pack gave for files that several archives hold.
type sharedFiles struct {
	mu     sync.Mutex
	packed map[sharedKey]func() ([]byte, error)
}

type sharedKey struct {
	sum   [sha256.Size]byte
	limit int64
}

func (s *sharedFiles) pack(c *source.Content, limit int64) ([]byte, error) {
	key := sharedKey{c.SHA256, limit}
	s.mu.Lock()
	once := s.packed[key]
	if once == nil {
		if s.packed == nil {
			s.packed = map[sharedKey]func() ([]byte, error){}
		}
		once = sync.OnceValues(func() ([]byte, error) { return pack(c, limit, bytes.Clone) })
		s.packed[key] = once
	}
	s.mu.Unlock()
	return once()
}
