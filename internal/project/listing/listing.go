// Package listing says which files are in each archive of a project, and which were left out.
package listing

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/storeurl"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Listing is what `ls --output json` prints. Its fields are a public interface.
type Listing struct {
	Packages []listedPackage `json:"packages"`
}

type listedPackage struct {
	Name        string           `json:"name"`
	Namespace   string           `json:"namespace"`
	Role        fission.Role     `json:"role"`
	ContentHash string           `json:"contentHash"`
	Delivery    config.Mode      `json:"delivery"`
	Reference   string           `json:"reference,omitempty"`
	Size        int64            `json:"size,omitempty"`
	Raw         bool             `json:"raw,omitempty"`
	Files       []listedFile     `json:"files"`
	Omitted     []listedOmission `json:"omitted"`
}

type listedFile struct {
	Path   string `json:"path"`
	Mode   string `json:"mode"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

type listedOmission struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// New goes by the final objects, since a kustomization may have moved or renamed them.
func New(result *render.Result) Listing {
	type key struct{ name, hash, reference string }
	built := map[key]model.Package{}
	for _, p := range result.Packages {
		built[key{p.Name, p.Hash, p.Reference}] = p
	}
	l := Listing{Packages: []listedPackage{}}
	for _, o := range result.Objects {
		hash := o.Annotation(fission.AnnotationContentHash)
		if o.Kind() != fission.Package || hash == "" {
			continue
		}
		listed := listedPackage{Name: o.StableName(), Namespace: o.Namespace(), Role: o.Role(), ContentHash: hash,
			Delivery: config.Literal, Files: []listedFile{}, Omitted: []listedOmission{}}
		remote, isRemote := o.Remote()
		if isRemote {
			listed.Delivery, listed.Reference = config.URL, remote.String()
			if remote.Image != "" {
				listed.Delivery = config.OCI
			} else if _, _, isStored := storeurl.Parse(remote.URL); isStored {
				listed.Delivery = config.Store
			}
		}
		if p, ok := built[key{o.LogicalName(), hash, remote.URL + remote.Image}]; ok {
			// Else it is locked, or made elsewhere.
			listed.addFiles(p)
		}
		l.Packages = append(l.Packages, listed)
	}
	return l
}

func (l *listedPackage) addFiles(p model.Package) {
	l.Raw, l.Size = p.Raw, int64(len(p.Literal))
	if p.Delivery != config.Literal {
		l.Size = p.Blob.Size
	}
	for _, f := range p.Files {
		l.Files = append(l.Files, listedFile{
			f.Path, fmt.Sprintf("%04o", f.Mode), f.Size, hex.EncodeToString(f.SHA256[:]),
		})
	}
	for _, o := range p.Omitted {
		l.Omitted = append(l.Omitted, listedOmission(o))
	}
}

// Text returns the listing for people.
func (l Listing) Text() []byte {
	var out bytes.Buffer
	for i, p := range l.Packages {
		if i > 0 {
			out.WriteByte('\n')
		}
		fmt.Fprintf(&out, "%s/%s: %s", p.Namespace, p.Name, p.Role)
		switch {
		case len(p.Files) == 0:
			out.WriteString(", not built from local files")
		case p.Raw:
			fmt.Fprintf(&out, ", one file as it is, %s", text.Size(p.Size))
		default:
			fmt.Fprintf(&out, ", %s, %s", text.Count(len(p.Files), "file"), text.Size(p.Size))
		}
		fmt.Fprintf(&out, "\n  hash      %s\n  delivery  %s\n", p.ContentHash,
			strings.TrimSpace(string(p.Delivery)+" "+p.Reference))
		for _, f := range p.Files {
			fmt.Fprintf(&out, "  %s %10s  %s\n", f.Mode, text.Size(f.Size), printable(f.Path))
		}
		for _, o := range p.Omitted {
			fmt.Fprintf(&out, "  %-15s  %s (%s)\n", "left out", printable(o.Path), o.Reason)
		}
	}
	return []byte(text.Visible(out.String()))
}

// printable quotes a name that would otherwise break a line or steer a terminal.
func printable(name string) string {
	if strings.ContainsFunc(name, unicode.IsControl) {
		return strconv.Quote(name)
	}
	return name
}
