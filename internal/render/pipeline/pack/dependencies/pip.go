package dependencies

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/fission-krm/fission-krm/internal/render/git"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// requirementPattern splits a line into options that do not matter here, one that does, the start of a file: URL with
// any extras, a path, and the rest.
var requirementPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)^([ \t]*(?:-[^#\n]*?[ \t])??)` +
		`(?:(-[rcfe]|--requirement|--constraint|--find-links|--editable)[ \t=]*|^[ \t]*)` +
		`((?:[\w.-]+(\[[^\]]*\])?[ \t]*@[ \t]*)?file:)?("[^"]+"|'[^']+'|[^\s;#\[-][^\s;#\[]*)(.*)$`)
})

// followRequirements follows the lines of a requirements file that name a file or a directory.
func (s *search) followRequirements(file place) {
	var lines []string
	isRewritten := false
	for line := range strings.Lines(string(s.content(file))) {
		rewritten := s.followRequirement(file.join(".."), line)
		lines, isRewritten = append(lines, rewritten), isRewritten || rewritten != line
	}
	if isRewritten {
		s.rewritten[file.inArchive] = strings.Join(lines, "")
	}
}

// followRequirement returns a line of a file in dir, as the archive must have it.
func (s *search) followRequirement(dir place, line string) string {
	match := requirementPattern().FindStringSubmatch(line)
	if match == nil {
		return line
	}
	before, option, isURL, extras := match[1], match[2], match[3] != "", match[4]
	rel, rest := strings.Trim(match[5], `"'`), match[6]
	if strings.HasPrefix(rel, "/") {
		s.checkAbsolute(rel)
		return line
	}
	isPath := isURL || option != "" || strings.HasPrefix(rel, ".") || strings.Contains(rel, "/")
	if !isPath || strings.ContainsAny(rel, ":$@") {
		return line
	}
	if option == "" || option == "-e" || option == "--editable" {
		// pip takes a package from where it runs. One that is editable would stay behind in the builder.
		top := place{".", filepath.Dir(s.manifest.Origin)}
		from := top
		if dir != top && !s.isKnown(top.join(rel)) { // the file may be shared with what runs pip beside it
			from = dir
		}
		if target, isMoved := s.find(from, rel); isMoved || from != top {
			if strings.HasPrefix(rest, "#") { // an egg's name, which only a URL takes
				rest = "\n"
			}
			return pathFrom(top, target) + extras + rest
		}
		return line
	}
	target, isMoved := s.find(dir, rel)
	if option != "-f" && option != "--find-links" {
		s.followRequirements(target)
	}
	if isMoved {
		return fmt.Sprintf("%s%s %q%s", before, option, pathFrom(dir, target), rest)
	}
	return line
}

// isKnown reports whether the archive or the disk has something.
func (s *search) isKnown(p place) bool {
	_, _, err := s.disk.Resolve(p.onDisk)
	return err == nil || s.has(p.inArchive) || s.shippedAs(p.onDisk, localDir) != ""
}

// checkEditables fails for a package that pip has only linked into a deployment.
func (a archive) checkEditables() error {
	var errs []error
	for _, name := range a.Names("") {
		note, target := name, ""
		if strings.HasSuffix(name, ".egg-link") {
			target, _, _ = strings.Cut(string(text.ToUTF8(a.Content(note))), "\n")
		} else if strings.HasSuffix(name, ".dist-info") {
			note += "/direct_url.json"
			target = editableDirectory(a.Content(note))
		}
		e := a.Entry(note)
		if target = strings.TrimSpace(target); target == "" || e.Filter.RealDir == "" ||
			git.Within(e.Filter.RealDir, target) || e.Filter.Allows(e.InPart+unchecked, false) {
			continue
		}
		errs = append(errs, fmt.Errorf("%s is only a link to %s, as `pip install -e` makes, so that code is not in "+
			"the archive; ship that with `pip install --upgrade --target %q %q`. %s", a.Describe(e),
			a.disk.Display(target), e.Filter.RealDir, target, adviseAllowing(e.Filter, e.InPart)))
	}
	return errors.Join(errs...)
}

// editableDirectory returns what a direct_url.json links to, or "".
func editableDirectory(data []byte) string {
	var origin struct {
		URL  string
		Info struct{ Editable bool } `json:"dir_info"`
	}
	if json.Unmarshal(data, &origin) != nil || !origin.Info.Editable {
		return ""
	}
	link, err := url.Parse(origin.URL)
	if err != nil {
		return ""
	}
	return filepath.FromSlash(link.Path)
}

// pathFrom returns how a file in dir names a target.
func pathFrom(dir, target place) string {
	rel := relative(dir.inArchive, target.inArchive)
	if strings.HasPrefix(rel, "../") {
		return rel
	}
	return "./" + rel
}
