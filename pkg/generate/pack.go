package generate

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/fission-krm/fission-krm/internal/leaf/node"
	"github.com/fission-krm/fission-krm/internal/leaf/parallel"
	"github.com/fission-krm/fission-krm/internal/leaf/text"
	"github.com/fission-krm/fission-krm/pkg/archive"
	"github.com/fission-krm/fission-krm/pkg/config"
	"github.com/fission-krm/fission-krm/pkg/diag"
	"github.com/fission-krm/fission-krm/pkg/fission"
	"github.com/fission-krm/fission-krm/pkg/source"
)

// Package is an archive that a run built, and how it reaches the cluster.
type Package struct {
	// Name is the logical name.
	Name, Namespace string
	Role            fission.Role
	*archive.Archive
	// Delivery is literal, url or oci.
	Delivery config.Mode
	// Reference is the URL, or the image as repository@digest.
	Reference string
	// Upload is where a URL archive is to be put, if the config says: a URL, or an absolute directory.
	Upload string
}

// pending is the code of a Package that has not been read yet.
type pending struct {
	role     fission.Role
	spec     source.Spec
	delivery config.Delivery // the package's own
	at       diag.Position
}

func (r *run) sourceSpec(a *config.Archive, role fission.Role) source.Spec {
	spec := source.Spec{Parts: []source.Part{r.part(a.Selection)}}
	spec.Parts[0].Files = a.Files
	for _, add := range a.Add {
		spec.Parts = append(spec.Parts, r.part(add.Selection))
	}
	switch {
	case a.File.Text == "":
	case role == fission.Source:
		spec.Lone = source.RepackOrWrap
	default:
		spec.Lone = source.RepackOrPass
	}
	return spec
}

func (r *run) part(s config.Selection) source.Part {
	p := source.Part{To: string(s.To), Include: patterns(s.Include), Exclude: patterns(s.Exclude), Executable: patterns(s.Executable), Allow: patterns(s.Allow)}
	if s.Dir.Text != "" {
		p.Dir, p.IgnoreDir = s.Dir.Abs(r.Root), s.Dir.BaseDir()
	}
	if s.File.Text != "" {
		p.File = s.File.Abs(r.Root)
	}
	return p
}

// patterns reads "./x" as "/x", which is how gitignore syntax anchors a pattern.
func patterns(written []config.Pattern) (texts []string) {
	for _, p := range written {
		if strings.HasPrefix(string(p), "./") {
			p = p[1:]
		}
		texts = append(texts, string(p))
	}
	return texts
}

// job is the work for one Package. Equal work is shared between jobs.
type job struct {
	pkg, env *object
	plan     plan
	tree     func() (*source.Tree, error)
	build    func() (*archive.Archive, error)
}

// pack reads the sources of all Packages, and fills in their archives.
func (r *run) pack(ctx context.Context) (packages []Package) {
	jobs := r.selectTrees()
	type buildKey struct {
		tree    *source.Tree
		request archive.Request
	}
	var builder archive.Builder
	builds := map[buildKey]func() (*archive.Archive, error){}
	for _, j := range jobs {
		tree, err := j.tree()
		if err == nil {
			j.plan, err = r.planDelivery(j, tree)
		}
		if err != nil {
			j.build = func() (*archive.Archive, error) { return nil, err }
			continue
		}
		key := buildKey{tree, j.plan.request}
		if builds[key] == nil {
			builds[key] = sync.OnceValues(func() (*archive.Archive, error) { return builder.Build(ctx, tree, key.request) })
		}
		j.build = builds[key]
	}
	built, errs := make([]Package, len(jobs)), make([]error, len(jobs))
	_ = parallel.Each(len(jobs), func(i int) error {
		built[i], errs[i] = r.deliver(jobs[i])
		return nil
	})
	for i, j := range jobs {
		if errs[i] != nil {
			r.problems.AddError(j.pkg.code.at, errs[i])
			// A stand-in, so that validation reports only what else is wrong.
			setArchive(j.pkg, j.pkg.code.role, urlArchive("unknown", ""), "unknown")
			continue
		}
		r.adviseOn(j, built[i])
		packages = append(packages, built[i])
	}
	r.hintAtTwins(packages)
	return packages
}

// hintAtTwins points out many Packages of the same files, as `fission function create` leaves them.
func (r *run) hintAtTwins(packages []Package) {
	const many = 3
	twins := map[string][]string{}
	for _, p := range packages {
		twins[p.Hash] = append(twins[p.Hash], p.Name)
	}
	for _, p := range packages {
		if names := twins[p.Hash]; len(names) >= many && names[0] == p.Name {
			r.problems.Infof(diag.Position{}, "%d Packages hold the same files (%s); functions on one Environment can share one Package, which is stored and built once", len(names), text.List(names))
		}
	}
}

// selectTrees lists all files before any is read, so that the root knows which are shared.
func (r *run) selectTrees() (jobs []*job) {
	trees := map[string]func() (*source.Tree, error){}
	for _, pkg := range r.ofKind(fission.Package) {
		if pkg.code == nil {
			continue
		}
		env, _ := r.follow(pkg, fission.Environment)
		spec := pkg.code.spec
		if words := strings.Fields(node.Text(pkg.Spec(), "buildcmd")); len(words) > 0 {
			spec.Command = path.Clean(words[0])
		}
		if spec.Lone != source.Wrap && pkg.code.role == fission.Deployment && env != nil && env.KeepsArchive() {
			spec.Lone = source.Pass
		}
		key := fmt.Sprintf("%#v", spec)
		if trees[key] == nil {
			trees[key] = sync.OnceValues(func() (*source.Tree, error) { return r.Root.Select(spec) })
		}
		jobs = append(jobs, &job{pkg: pkg, env: env, tree: trees[key]})
	}
	_ = parallel.Each(len(jobs), func(i int) error {
		_, _ = jobs[i].tree() // pack asks again, and reports errors in order
		return nil
	})
	return jobs
}

func setArchive(pkg *object, role fission.Role, archive *node.Node, contentHash string) {
	node.Set(pkg.Spec(), archive, string(role))
	pkg.SetAnnotation(fission.AnnotationContentHash, contentHash)
	if role == fission.Deployment { // up to Fission 1.24, a status that defaults to pending starts a build that cannot succeed
		node.Set(pkg.Node, node.String("none"), "status", "buildstatus")
	}
}

// setExternal gives a Package an archive that was made elsewhere. Where it is hosted is not part of its hash.
func setExternal(pkg *object, role fission.Role, archive *node.Node) {
	identity := "url " + node.Text(archive, "url")
	image := node.Text(archive, "oci", "image")
	switch _, digest, pinned := strings.Cut(image, "@"); {
	case node.Text(archive, "literal") != "":
		identity = "literal " + strings.Join(strings.Fields(node.Text(archive, "literal")), "")
	case pinned:
		identity = "oci " + digest + " " + node.Text(archive, "oci", "subPath")
	case image != "":
		identity = "oci " + image + " " + node.Text(archive, "oci", "digest") + " " + node.Text(archive, "oci", "subPath")
	case node.Text(archive, "checksum", "sum") != "":
		identity = "sha256 " + node.Text(archive, "checksum", "sum")
	}
	setArchive(pkg, role, archive, source.ExternalHash(identity))
}

// checkBuildCommand warns of a build that can only fail. Fission splits the command at spaces, and runs it in the source.
func (r *run) checkBuildCommand(pkg *object, p Package) {
	words := strings.Fields(node.Text(pkg.Spec(), "buildcmd"))
	if len(words) == 0 || p.Role != fission.Source || p.Raw {
		return
	}
	needsShell := func(word string) bool { return strings.ContainsAny(word, `&|;<>$"'`) }
	command := path.Clean(words[0])
	inArchive := slices.ContainsFunc(p.Files, func(f source.File) bool { return f.Path == command })
	switch {
	case slices.ContainsFunc(words, needsShell):
		r.problems.Warnf(pkg.at, "Fission runs buildcmd without a shell, so operators, quotes and variables have no effect; put the commands in a script, as in `buildcmd: ./build.sh`")
	case strings.HasPrefix(words[0], "./") && !inArchive:
		r.problems.Warnf(pkg.at, "buildcmd runs %s, which is not in the archive; `fission-krm ls` shows what is", words[0])
	}
}
