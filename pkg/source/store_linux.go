package source

import (
	"errors"
	"syscall"
)

// Without O_NONBLOCK, opening a file that has just become a FIFO would hang.
const openFlags = syscall.O_RDONLY | syscall.O_NONBLOCK | syscall.O_CLOEXEC

// readInto takes four system calls. Going through os.File takes twice as many,
// which on thousands of small files costs more than hashing them.
func (disk) readInto(p string, buf []byte, modTime int64) error {
	fd, err := uninterrupted(func() (int, error) { return syscall.Open(p, openFlags, 0) })
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	for rest := buf; len(rest) > 0; {
		n, err := uninterrupted(func() (int, error) { return syscall.Read(fd, rest) })
		if err != nil {
			return err
		}
		if n == 0 {
			return ErrChanged
		}
		rest = rest[n:]
	}
	var now syscall.Stat_t
	if err := syscall.Fstat(fd, &now); err != nil {
		return err
	}
	if now.Size != int64(len(buf)) || now.Mtim.Nano() != modTime {
		return ErrChanged
	}
	return nil
}

func uninterrupted(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, syscall.EINTR) {
			return n, err
		}
	}
}
