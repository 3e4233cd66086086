package flux

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/fission-krm/fission-krm/internal/delivery/publish"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// Complete fills in the source, from an artifact's URL or from KIND/NAME, and says what is wrong with the flags.
func (l *Layout) Complete(url, source string) error {
	if err := l.setSource(url, source); err != nil {
		return err
	}
	if l.InCluster {
		l.Name = cmp.Or(l.Name, l.SourceName)
	} else if l.Overlay != "" || l.Preview != "" || l.Images != nil {
		return errors.New("--overlay, --preview and --image go with --in-cluster; " +
			"otherwise pass them to `render` or `push`")
	}
	l.Name = cmp.Or(l.Name, "fission")
	if l.Preview != "" { // or these would replace the overlay's own, and prune it
		l.Name = strings.TrimSuffix(l.Name, "-"+l.Preview) + "-" + l.Preview
	}
	if err := fission.CheckName(l.Name); err != nil {
		return fmt.Errorf("%w, with --name", err)
	}
	l.ServeName = cmp.Or(l.ServeName, l.Name+"-serve")
	if l.NoCheck && l.ServeName == l.Name+"-build" {
		return errors.New("--serve-name is the name of the build Kustomization; choose another --name")
	}
	if l.Interval <= 0 || l.Timeout <= 0 {
		return errors.New("--interval and --timeout must be above zero")
	}
	return nil
}

func (l *Layout) setSource(url, source string) error {
	l.Path = strings.ReplaceAll(l.Path, `\`, "/")
	if slices.Contains(strings.Split(l.Path, "/"), "..") {
		return errors.New("--path must be inside the source")
	}
	if url != "" {
		ref, err := publish.ParseArtifact(url)
		if err != nil && !strings.Contains(url, "@") { // Flux's default tag
			ref, err = publish.ParseArtifact(url + ":latest")
		}
		if err != nil {
			return err
		}
		l.Repository, l.Tag = ref.Context().Name(), ref.Identifier()
		if _, isDigest := ref.(name.Digest); isDigest {
			l.Tag, l.Digest = "", ref.Identifier()
		}
		return nil
	}
	kinds := []string{"GitRepository", "OCIRepository", "Bucket", "ExternalArtifact"}
	if l.InCluster {
		kinds = kinds[:3]
	}
	kind, sourceName, _ := strings.Cut(source, "/")
	i := slices.IndexFunc(kinds, func(k string) bool { return strings.EqualFold(k, kind) })
	switch {
	case source == "" && l.InCluster:
		return errors.New("say where the project is, with --source KIND/NAME")
	case source == "":
		return errors.New("say where the manifests are, with --url oci://REPO:TAG or --source KIND/NAME")
	case i < 0 || !fission.IsSubdomain(sourceName):
		return fmt.Errorf("--source must be KIND/NAME, where KIND is one of %s", strings.Join(kinds, ", "))
	case i == 0 && l.Path == "" && !l.InCluster:
		return errors.New("--source needs --path: the directory that `render -o` writes, " +
			"from the top of the repository")
	}
	l.SourceKind, l.SourceName = kinds[i], sourceName
	return nil
}
