package source

import (
	"bytes"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/zip"
)

// use is how a render depends on a file.
type use int

const (
	// asPresent means that only its being there counts.
	asPresent use = 1 << iota
	asText
	asArchived
	// asMembers is for a zip, of which only some members may count.
	asMembers
)

type recording struct {
	uses    map[string]use
	members map[[2]string]bool // by zip and name
}

// Record makes the root remember every file that a render depends on, for Recorded.
func (r *Root) Record() { r.recording = &recording{map[string]use{}, map[[2]string]bool{}} }

func (r *Root) record(p string, how use) {
	if r.OnRead != nil {
		r.OnRead(p)
	}
	if r.recording != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.recording.uses[p] |= how
	}
}

func (r *Root) recordMember(zip, name string) {
	r.record(zip, asMembers)
	if r.recording != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.recording.members[[2]string{zip, name}] = true
	}
}

// Snapshot is a copy of the files that a render needs. Paths are slash-separated.
type Snapshot struct {
	// Base is the project's directory, relative to the root.
	Base string
	// Files maps paths, relative to the project's directory, to their content.
	Files map[string][]byte
	// Ignored lists those that Git ignores, and that are copied whole. EnvFiles lists those that give variables.
	Ignored, EnvFiles []string
}

// Recorded returns the files read since Record, relative to the absolute directory dir.
func (r *Root) Recorded(dir string) (Snapshot, error) {
	s := Snapshot{Base: prefixFrom(r.dir, dir), Files: map[string][]byte{}}
	if r.recording == nil {
		return s, nil
	}
	uses := maps.Clone(r.recording.uses)
	for _, p := range slices.Sorted(maps.Keys(uses)) {
		rel, err := filepath.Rel(dir, p)
		if err != nil {
			return s, err
		}
		rel = filepath.ToSlash(rel)
		if uses[p] == asPresent { // a glob matched it, and then it was left out: it may be a secret
			s.Files[rel] = []byte(GeneratedHeader + "\n")
			continue
		}
		data, err := r.Fork().ReadFile(p)
		if err == nil && uses[p]&(asText|asArchived) == 0 {
			data, err = r.recording.withoutUnusedMembers(p, data)
		}
		s.Files[rel] = data
		if err != nil {
			return s, err
		}
		if uses[p]&asText != 0 && !isManifestName(p) && !strings.HasSuffix(p, "ignore") {
			s.EnvFiles = append(s.EnvFiles, rel)
		}
		if uses[p]&asMembers == 0 && r.MayBeGitIgnored(p) {
			s.Ignored = append(s.Ignored, rel)
		}
	}
	return s, nil
}

// withoutUnusedMembers returns a zip as it is if it holds nothing more than ships, other than litter.
func (r *recording) withoutUnusedMembers(p string, data []byte) ([]byte, error) {
	reader, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, err
	}
	var out bytes.Buffer
	writer, holdsMore := zip.NewWriter(&out), false
	for _, member := range reader.File {
		if !r.members[[2]string{p, member.Name}] {
			parts := strings.FieldsFunc(member.Name, func(c rune) bool { return c == '/' })
			holdsMore = holdsMore || !member.Mode().IsDir() && (!slices.ContainsFunc(parts, isLitter) ||
				slices.Contains(parts, ".git"))
		} else if err := writer.Copy(member); err != nil {
			return nil, err
		}
	}
	if !holdsMore {
		return data, nil
	}
	err = writer.Close()
	return out.Bytes(), err
}
