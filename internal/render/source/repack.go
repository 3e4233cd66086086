package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/zip"

	"github.com/fission-krm/fission-krm/internal/support/text"
)

// IsJar reports whether name is that of a Java archive, which is never repacked.
func IsJar(name string) bool {
	return slices.Contains([]string{".jar", ".war"}, strings.ToLower(path.Ext(name)))
}

// IsZip reports whether data starts as a zip does, be it an empty one.
func IsZip(data []byte) bool {
	return bytes.HasPrefix(data, []byte("PK\x03\x04")) || bytes.HasPrefix(data, []byte("PK\x05\x06"))
}

// settleSingleFile applies spec.Lone to the one entry.
func (s *selection) settleSingleFile(spec Spec) {
	e := s.entries[0]
	if spec.Lone == Pass || IsJar(e.Path) {
		s.raw = true
		s.checkUnopenedFilters(spec.Parts[0], e)
		return
	}
	// Members are read through this handle for as long as the tree lives, and
	// the garbage collector closes it.
	file, err := s.root.store.open(e.blob.path)
	if err != nil {
		s.fail(s.root.pathError(e.Origin, err))
		return
	}
	magic := make([]byte, 4)
	_, _ = file.ReadAt(magic, 0) // a shorter file is no zip
	if !IsZip(magic) {
		_ = file.Close()
		s.raw = spec.Lone == RepackOrPass
		s.checkNotBrokenZip(e)
		s.checkUnopenedFilters(spec.Parts[0], e)
		return
	}
	s.entries = nil
	s.unpack(spec.Parts[0], e, file)
}

// checkUnopenedFilters reports the filters that have no effect on a file that is not opened.
func (s *selection) checkUnopenedFilters(part Part, e Entry) {
	f, _ := newFilter(part) // addPart has checked it
	if f.exclude.match(e.Path, false).Ignored {
		s.fail(fmt.Errorf("%s is the archive's only file, and exclude leaves it out; change either", s.Describe(&e)))
	}
	f.include.match(e.Path)
	f.executable.match(e.Path)
	s.checkUsed(part, f)
}

// checkNotBrokenZip refuses a file that is only named like a zip. A Git LFS
// pointer is left to Scan, which has a better message for it.
func (s *selection) checkNotBrokenZip(e Entry) {
	if !strings.EqualFold(path.Ext(e.Path), ".zip") {
		return
	}
	head := make([]byte, min(e.blob.size, 1024))
	if e.blob.readInto(head) != nil || !text.IsLFSPointer(head) {
		s.fail(fmt.Errorf("%s is not a zip file; build it again", s.Describe(&e)))
	}
}

func (s *selection) unpack(part Part, archive Entry, file io.ReaderAt) {
	reader, err := zip.NewReader(file, archive.blob.size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // addMember names such paths
		s.fail(fmt.Errorf("%s is a damaged zip (%w); build it again", s.Describe(&archive), cause(err)))
		return
	}
	f, err := newFilter(part)
	if err != nil {
		s.fail(err)
		return
	}
	for _, member := range reader.File {
		if s.exhausted(archive.Origin) {
			return
		}
		mode := member.Mode()
		e := Entry{
			Origin: archive.Origin, Member: member.Name, executable: mode&0o111 != 0,
			blob: &blob{size: int64(min(member.UncompressedSize64, MaxSize+1)), opener: member.Open},
		}
		before := len(s.entries)
		if !mode.IsDir() && !strings.HasSuffix(member.Name, `\`) {
			s.addMember(part, f, member.Name, e)
		}
		switch {
		case len(s.entries) == before, f.IsOfBuild: // which has run, links and all
			continue
		case mode&fs.ModeType != 0:
			s.fail(fmt.Errorf("%s is a link or special file, which Fission refuses; "+
				"zip what it points to, or exclude it", s.Describe(&e)))
		case member.Flags&1 != 0:
			s.fail(fmt.Errorf("%s is encrypted; zip it without a password", s.Describe(&e)))
		}
		s.root.recordMember(archive.Origin, member.Name)
	}
	s.checkUsed(part, f)
	s.checkMeantPatterns(part, f, s.entries)
}
