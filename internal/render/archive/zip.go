package archive

import (
	"bufio"
	"io"

	"github.com/klauspost/compress/zip"

	"github.com/fission-krm/fission-krm/internal/render/source"
)

const (
	zipVersion = 20
	flagUTF8   = 0x800
	dosEpoch   = 1<<5 | 1 // 1980-01-01
	// writeBuffer is large so that hashers and uploads get few, long writes.
	writeBuffer = 128 << 10
)

// createEntry starts the entry for f, whose stored form has the given size.
func createEntry(w *zip.Writer, f source.File, storedSize int64) (io.Writer, error) {
	header := &zip.FileHeader{
		Name:               f.Path,
		CreatorVersion:     zipVersion,
		ReaderVersion:      zipVersion,
		Flags:              flagUTF8,
		Method:             zip.Store,
		ModifiedDate:       dosEpoch, //nolint:staticcheck // CreateRaw does not read Modified.
		CRC32:              f.CRC32,
		CompressedSize64:   uint64(storedSize),
		UncompressedSize64: uint64(f.Size),
	}
	if storedSize < f.Size {
		header.Method = zip.Deflate
	}
	header.SetMode(f.Mode)
	return w.CreateRaw(header)
}

type zipEncoder struct{ w *zip.Writer }

func newZipEncoder(w io.Writer) zipEncoder {
	return zipEncoder{zip.NewWriter(bufio.NewWriterSize(w, writeBuffer))} // the zip writer adopts and flushes it
}

func (e zipEncoder) add(c *source.Content) error {
	w, err := createEntry(e.w, c.File, c.Size)
	if err == nil {
		_, err = c.WriteTo(w)
	}
	return err
}

func (e zipEncoder) close() error { return e.w.Close() }
