package source

import (
	"archive/zip"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/testkit"
)

type files = testkit.Files

func TestMain(m *testing.M) {
	testkit.SeedRapid()
	os.Exit(m.Run())
}

// scan selects and scans spec, whose paths are relative to dir. No parts means all of src.
func scan(t *testing.T, dir string, spec Spec) (*Manifest, error) {
	t.Helper()
	root, err := NewRoot(dir)
	require.NoError(t, err)
	root.Explain = true
	parts := append([]Part{}, spec.Parts...)
	if len(parts) == 0 {
		parts = []Part{{}}
	}
	for i, p := range parts {
		if p.File != "" {
			parts[i].File = filepath.Join(dir, p.File)
		} else if p.Files == nil {
			parts[i].Dir, parts[i].ConfigDir = filepath.Join(dir, "src", p.Dir), dir
		}
	}
	spec.Parts = parts
	tree, err := root.Select(t.Context(), spec)
	if err != nil {
		return nil, err
	}
	return tree.Scan(t.Context(), Visitor{})
}

// listing gives the paths, with * after those that are executable.
func listing(m *Manifest) string {
	var names []string
	for _, f := range m.Files {
		names = append(names, f.Path+map[fs.FileMode]string{0o755: "*", 0o644: ""}[f.Mode])
	}
	return strings.Join(names, " ")
}

func one(p Part) Spec { return Spec{Parts: []Part{p}} }

// The marker is split so that scanners do not take this file for a leak.
const pemKey = "-----BEGIN PRIVATE" + " KEY-----\nAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA\n"

func TestSelection(t *testing.T) {
	for name, tc := range map[string]struct {
		files files
		spec  Spec
		want  string
	}{
		"litter is left out": {
			files: files{"src/m": "", "src/a/b/__pycache__/x.pyc": "", "src/.git/HEAD": "",
				"src/.venv/bin/p": "-> /usr/bin/python", "src/.DS_Store": "", "src/Thumbs.db": "", "src/.m.swp": "",
				"src/m~": "", "src/.#m": "-> user@host", "src/#m#": ""},
			want: "m",
		},
		"what Git ignores ships": {
			files: files{"src/.gitignore": "dist\n", "src/dist/index.js": ""}, want: ".gitignore dist/index.js",
		},
		"our own files are known by content": {
			files: files{"src/m": "", "src/a.yaml": testkit.Config(" {}"),
				"src/b.json": `{"apiVersion": "fission-krm.dev/v1alpha1"}`, "src/out/k.yaml": GeneratedHeader + "\n",
				"src/all.yml":    "metadata:\n  annotations:\n    fission-krm.dev/generator: x\n",
				"src/notes.yaml": "see: https://fission-krm.dev/docs\n",
				"src/quote.yaml": "example: |\n  apiVersion: fission-krm.dev/v1alpha1\n", "src/Kptfile": ""},
			want: "m notes.yaml quote.yaml",
		},
		"ignore files, from the config's directory down": {
			files: files{".fissionignore": "*.md\n/src/top\n", "src/.fissionignore": "\ufeff*.log\r\n!keep.log\r\n",
				"src/a/.fissionignore": "/x\n",
				"src/r.md":             "", "src/top": "", "src/a.log": "", "src/keep.log": "", "src/x": "",
				"src/a/x":   "",
				"src/a/top": ""},
			want: "a/top keep.log x",
		},
		"a broad negation does not bring litter back": {
			files: files{"src/.fissionignore": "*\n!*/\n!*.py\n!*.pyc\n", "src/m.py": "", "src/__pycache__/m.pyc": ""},
			want:  "m.py",
		},
		"litter comes back by name": {
			files: files{"src/.venv/l": ""}, spec: one(Part{Exclude: []string{"!.venv"}}), want: ".venv/l",
		},
		"include and exclude": {
			files: files{"src/m.py": "", "src/n.txt": "", "src/lib/a/x.txt": "", "src/lib/tests/t.py": "",
				"src/other/o.py": "", "src/broken": "-> nowhere"},
			spec: one(Part{Include: []string{"*.py", "lib/"}, Exclude: []string{"tests/"}}),
			want: "lib/a/x.txt m.py",
		},
		"to and add": {
			files: files{"src/m": "", "shared/s": "", "LICENSE": "", "u.py": ""},
			spec: Spec{Parts: []Part{{To: "app"}, {Dir: "../shared", To: "app/lib/"}, {File: "LICENSE"},
				{File: "u.py", To: "lib"}, {File: "u.py", To: "x/v.py"}}},
			want: "LICENSE app/lib/s app/m lib/u.py x/v.py",
		},
		"modes come from content": {
			files: files{"src/build": "", "src/elf": "\x7fELF", "src/run": "#!/bin/sh\n", "src/a.sh": "",
				"src/bin/tool": "", "src/plain": "# !"},
			spec: Spec{Parts: []Part{{Executable: []string{"bin/*"}}}, Command: "build"},
			want: "a.sh* bin/tool* build* elf* plain run*",
		},
		"links are followed": {files: files{"src/a/1": "", "src/lib": "-> ../shared", "src/z/1": "",
			"shared/s": "", "src/f": "-> a/1"}, want: "a/1 f lib/s z/1"},
		"an excluded link may dangle": {files: files{"src/m": "", "src/node_modules": "-> /nowhere"},
			spec: one(Part{Exclude: []string{"node_modules/"}}), want: "m"},
		"public material passes the guard": {
			files: files{"src/.env.example": "", "src/ca.pem": "-----BEGIN CERTIFICATE-----\nAAAA\n",
				"src/ssh.py": `START = b"-----BEGIN OPENSSH PRIVATE KEY-----"`, "src/.env/lib": ""},
			want: ".env.example .env/lib ca.pem ssh.py",
		},
		"allow": {files: files{"src/.env": "", "src/t/k.pem": pemKey},
			spec: one(Part{Allow: []string{".env", "t/"}}), want: ".env t/k.pem"},
		"inline files": {
			spec: one(Part{Files: map[string]string{"b/./m.py": "", `w\x`: "", "r": "#!"}}), want: "b/m.py r* w/x",
		},
		"any name works": {files: files{"src/a b": "", "src/café/🙂": "", "src/[x]*": "", "src/x1": ""},
			spec: one(Part{Include: []string{"a b", "café", Escape("[x]*")}}), want: "[x]* a b café/🙂"},
	} {
		t.Run(name, func(t *testing.T) {
			m, err := scan(t, testkit.Repo(t, tc.files), tc.spec)
			require.NoError(t, err)
			assert.Equal(t, tc.want, listing(m))
			assert.False(t, m.Raw)
		})
	}
}

func TestRefusals(t *testing.T) {
	link := zip.FileHeader{Name: "l", Comment: "x"}
	link.SetMode(fs.ModeSymlink | 0o777)
	zipped := Spec{Parts: []Part{{File: "a.zip"}}, Lone: RepackOrPass}
	for name, tc := range map[string]struct {
		files files
		spec  Spec
		want  string
	}{
		"link to itself":     {files: files{"src/l": "-> l"}, want: "src/l is a link loop"},
		"link to its parent": {files: files{"src/a/up": "-> .."}, want: "src/a/up is a link loop"},
		"links to each other": {
			files: files{"src/a/l": "-> ../b", "src/b/l": "-> ../a"}, want: "src/a/l/l is a link loop",
		},
		"dangling link": {files: files{"src/l": "-> gone"}, want: "src/l is a dangling link to gone"},
		"link out": {
			files: files{"src/l": "-> " + os.TempDir()}, want: "src/l leads outside the root (the Git work tree)",
		},
		"path out":       {spec: one(Part{Dir: "../.."}), want: ".. leads outside the root"},
		"missing":        {files: files{"srcs/m": ""}, want: `src does not exist; did you mean "srcs"?`},
		"a file as dir":  {files: files{"src": ""}, want: "src is not a directory"},
		"no files":       {files: files{"src/__pycache__/x": ""}, want: "the archive has no files"},
		"only our files": {files: files{"src/f.yaml": testkit.Config(" {}")}, want: "the archive has no files"},
		"unused include": {files: files{"src/m": ""}, spec: one(Part{Include: []string{"m", "*.js"}}),
			want: `include "*.js" matches no file`},
		"bad glob": {
			files: files{"src/m": ""}, spec: one(Part{Include: []string{"[a"}}), want: "not a valid glob",
		},
		"one path twice": {files: files{"src/m": "", "b/m": ""}, spec: Spec{Parts: []Part{{}, {Dir: "../b"}}},
			want: "src/m and b/m both go to m"},
		"file and directory": {files: files{"src/m": "", "src/m.py": "", "b/m/x": ""},
			spec: Spec{Parts: []Part{{}, {Dir: "../b"}}}, want: "src/m goes to m, which b/m/x needs as a directory"},
		"inline escape": {spec: one(Part{Files: map[string]string{"../x": ""}}),
			want: "inline file ../x is not a path inside the archive"},
		"too deep": {
			files: files{"src/" + strings.Repeat("d/", MaxDepth+2) + "m": ""}, want: "directories deep",
		},
		"not a zip": {files: files{"a.zip": "<html>"}, spec: zipped, want: "a.zip is not a zip file"},
		"cut zip": {files: files{"a.zip": testkit.Zip(t, zip.FileHeader{Name: "m"})[:40]}, spec: zipped,
			want: "a.zip is a damaged zip"},
		"corrupt zip": {files: files{"a.zip": strings.Replace(testkit.Zip(t, zip.FileHeader{Name: "m",
			Comment: "hello"}), "hello", "jello", 1)}, spec: zipped, want: "m in a.zip: zip: checksum error"},
		"zip slip": {files: files{"a.zip": testkit.Zip(t, zip.FileHeader{Name: "../m"})}, spec: zipped,
			want: "../m in a.zip is not a path inside"},
		"link in a zip": {
			files: files{"a.zip": testkit.Zip(t, link)}, spec: zipped, want: "l in a.zip is a link",
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := testkit.Repo(t, tc.files)
			_, err := scan(t, dir, tc.spec)
			require.ErrorContains(t, err, tc.want)
			assert.NotContains(t, err.Error(), dir, "messages are the same on every machine")
		})
	}
}

func TestContentHashFollowsItsSpecification(t *testing.T) {
	dir := testkit.Repo(t, files{"src/a/b": "x", "src/a.sh": "", "f": "x"})
	m, err := scan(t, dir, Spec{})
	require.NoError(t, err)
	text := fmt.Sprintf("fission-krm content v1 zip\n755 %x 4 a.sh\n644 %x 3 a/b\n", sha256.Sum256(nil),
		sha256.Sum256([]byte("x")))
	assert.Equal(t, fmt.Sprintf("v1:%x", sha256.Sum256([]byte(text))), m.Hash)

	m, err = scan(t, dir, Spec{Parts: []Part{{File: "f"}}, Lone: RepackOrPass})
	require.NoError(t, err)
	text = fmt.Sprintf("fission-krm content v1 raw\n%x\n", sha256.Sum256([]byte("x")))
	assert.Equal(t, fmt.Sprintf("v1:%x", sha256.Sum256([]byte(text))), m.Hash)
}

func TestLoneFiles(t *testing.T) {
	tool := zip.FileHeader{Name: `bin\tool`, Method: zip.Deflate, Comment: "t"}
	tool.SetMode(0o700)
	archive := testkit.Zip(t, zip.FileHeader{Name: "bin/"}, tool, zip.FileHeader{Name: "m.py"},
		zip.FileHeader{Name: "__MACOSX/._m.py"})
	dir := testkit.Repo(t, files{"a.zip": archive, "a.jar": archive, "m.py": "x"})
	for _, tc := range []struct {
		file string
		lone SingleFile
		want string
		raw  bool
	}{
		{"a.zip", RepackOrPass, "bin/tool* m.py", false},
		{"a.zip", RepackOrWrap, "bin/tool* m.py", false},
		{"a.zip", Pass, "a.zip", true},
		{"a.zip", Wrap, "a.zip", false},
		{"a.jar", RepackOrPass, "a.jar", true},
		{"m.py", RepackOrPass, "m.py", true},
		{"m.py", RepackOrWrap, "m.py", false},
	} {
		m, err := scan(t, dir, Spec{Parts: []Part{{File: tc.file}}, Lone: tc.lone})
		require.NoError(t, err)
		assert.Equal(t, tc.want, listing(m), "%+v", tc)
		assert.Equal(t, tc.raw, m.Raw, "%+v", tc)
	}
}

func TestExplainsAndWarns(t *testing.T) {
	dir := testkit.Repo(t, files{"src/run": "", "src/t/x": "",
		"src/a.log": "", "src/.fissionignore": "# logs\n*.log"})
	m, err := scan(t, dir, one(Part{Exclude: []string{"t/"}, Executable: []string{"bin/*"}}))
	require.NoError(t, err)
	assert.Equal(t, []Omission{{".fissionignore", "left out by default"}, {"a.log", "src/.fissionignore:2: *.log"},
		{"t/", "exclude t/"}}, m.Omitted)
	require.Len(t, m.Warnings, 1)
	assert.Contains(t, m.Warnings[0], `executable "bin/*" matches no file`)
}

// counting is a store that counts reads.
type counting struct {
	store
	mu    sync.Mutex
	reads map[string]int
}

func (c *counting) count(p string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reads[filepath.Base(p)]++
}

func (c *counting) readDir(p string) ([]fs.DirEntry, error) {
	c.count(p)
	return c.store.readDir(p)
}

func (c *counting) readInto(p string, buf []byte, modTime int64) error {
	c.count(p)
	return c.store.readInto(p, buf, modTime)
}

func TestSharedDirectoryIsReadOnce(t *testing.T) {
	dir := testkit.Repo(t, files{"src/a": "a", "src/lib/b": "b"})
	counter := &counting{store: &disk{}, reads: map[string]int{}}
	root := newRoot(counter, dir)
	clear(counter.reads)
	var trees []*Tree
	for i := range 59 { // each differs, so that only the files are shared
		tree, err := root.Select(t.Context(), Spec{
			Parts: []Part{{Dir: filepath.Join(dir, "src")}, {Files: map[string]string{"n": fmt.Sprint(i)}}},
		})
		require.NoError(t, err)
		trees = append(trees, tree)
	}
	var wg sync.WaitGroup
	for _, tree := range trees {
		wg.Go(func() {
			_, err := tree.Scan(t.Context(), Visitor{})
			assert.NoError(t, err)
		})
	}
	wg.Wait()
	assert.Equal(t, map[string]int{"src": 1, "lib": 1, "a": 1, "b": 1}, counter.reads)
}

func TestFileThatChangesIsAnError(t *testing.T) {
	for _, size := range []int{10, maxHeldFile + 10} {
		for name, newSize := range map[string]int{"grows": size + 1, "shrinks": size - 1, "is rewritten": size} {
			t.Run(fmt.Sprint(size, " bytes ", name), func(t *testing.T) {
				dir := testkit.Repo(t, files{"src/m": strings.Repeat("a", size)})
				tree, err := newRoot(&disk{}, dir).Select(t.Context(), one(Part{Dir: filepath.Join(dir, "src")}))
				require.NoError(t, err)
				testkit.Write(t, dir, files{"src/m": strings.Repeat("b", newSize)})
				require.NoError(t, os.Chtimes(filepath.Join(dir, "src/m"), time.Time{}, time.Unix(1, 0)))
				_, err = tree.Scan(t.Context(), Visitor{})
				require.ErrorIs(t, err, ErrChanged)
				assert.ErrorContains(t, err, "src/m: ")
			})
		}
	}
}
