package pack

import (
	"bytes"
	"errors"

	"github.com/fission-krm/fission-krm/internal/render/secrets"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// inspection judges the content of one archive's files, while they are scanned.
type inspection struct {
	*secrets.Guard
	tree *source.Tree
	// command is the path of the file that a builder runs, if any.
	command  string
	errs     []error
	warnings []string
}

func (j *job) inspect(tree *source.Tree) *inspection {
	return &inspection{Guard: secrets.NewGuard(tree, j.withheld.why), tree: tree, command: j.command}
}

func (i *inspection) visitor() source.Visitor {
	return source.Visitor{Ordered: i.judge}.And(i.Visitor())
}

// judge notes a file that would not work where it is unpacked.
func (i *inspection) judge(c *source.Content) error {
	problem, isError := shebangProblem(c.Head), c.Path == i.command
	if text.IsLFSPointer(c.Head) {
		problem, isError = text.LFSAdvice, true
	}
	switch {
	case problem == "":
	case !isError:
		i.warnings = append(i.warnings, i.tree.Describe(c.Entry)+" "+problem)
	case len(i.errs) < source.MaxErrors:
		i.errs = append(i.errs, errors.New(i.tree.Describe(c.Entry)+" "+problem))
	}
	return nil
}

func (i *inspection) err() error { return errors.Join(append(i.errs, i.Finish())...) }

func shebangProblem(head []byte) string {
	if bytes.HasPrefix(head, []byte("\ufeff#!")) {
		return "has a byte order mark before its #! line, which Linux cannot run; save it as UTF-8 without one"
	}
	if !bytes.HasPrefix(head, []byte("#!")) {
		return ""
	}
	line, _, _ := bytes.Cut(head, []byte("\n"))
	if bytes.HasSuffix(line, []byte("\r")) {
		return "has a #! line that ends in CRLF, which Linux cannot run; save it with LF line ends"
	}
	return ""
}
