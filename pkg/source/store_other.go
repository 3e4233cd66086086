//go:build !linux

package source

import (
	"errors"
	"io"
	"os"
	"syscall"
)

// Without O_NONBLOCK, opening a file that has just become a FIFO would hang.
const openFlags = os.O_RDONLY | syscall.O_NONBLOCK

func (disk) readInto(p string, buf []byte, modTime int64) error {
	f, err := os.OpenFile(p, openFlags, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := io.ReadFull(f, buf); errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return ErrChanged
	} else if err != nil {
		return err
	}
	now, err := f.Stat()
	if err != nil {
		return err
	}
	if now.Size() != int64(len(buf)) || now.ModTime().UnixNano() != modTime {
		return ErrChanged
	}
	return nil
}
