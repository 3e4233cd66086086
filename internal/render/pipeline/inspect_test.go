package pipeline_test

import (
	"archive/zip"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fission-krm/fission-krm/internal/testkit"
)

// The marker is split so that scanners do not take this file for a leak.
const pemKey = "-----BEGIN PRIVATE" + " KEY-----\nAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA\n"

func TestFilesThatMustNotShip(t *testing.T) {
	const dir, zipped, pointer = "dir: src/a", "file: a.zip",
		"version https://git-lfs.github.com/spec/v1\noid sha256:0\n"
	for _, row := range []struct{ archive, name, content, want string }{
		{dir, "src/a/.env", "A=b", "src/a/.env looks like an env file, and an archive would hide it from review; " +
			"leave it out with `exclude: [\"/.env\"]`, or ship it with `allow: [\"/.env\"]`"},
		{dir, "src/a/b/.env.production", "A=b", "src/a/b/.env.production looks like an env file"},
		{dir, "src/a/tls.txt", pemKey, "src/a/tls.txt looks like a private key"},
		{dir, "src/a/sa.json", fmt.Sprintf(`{"private_key": %q}`, pemKey), "src/a/sa.json looks like a private key"},
		{dir, "src/a/dump.sql", strings.Repeat("\n", 5<<20-10) + pemKey, "src/a/dump.sql looks like a private key"},
		{dir, "src/a/m.bin", pointer, "src/a/m.bin is a Git LFS pointer"},
		{zipped, "a.zip", pointer, "a.zip is a Git LFS pointer"},
		{zipped, "a.zip", testkit.Zip(t, zip.FileHeader{Name: ".env", Comment: "A=b"}), ".env in a.zip looks like an env file"},
	} {
		spec := python + "\n  - {name: f, deployment: {" + row.archive + "}}"
		assert.ErrorContains(t, failure(t, project(t, spec, files{row.name: row.content})), row.want)
	}
}

func TestScriptsThatLinuxCannotRun(t *testing.T) {
	scripts := files{"src/a/run": "#!/bin/sh\r\n", "src/a/win": "\ufeff#!/bin/sh\n"}
	warnings := render(t, project(t, python+"\n  - {name: f, deployment: {dir: src/a}}", scripts)).result.Diagnostics.Error()
	assert.Contains(t, warnings, "src/a/run has a #! line that ends in CRLF")
	assert.Contains(t, warnings, "src/a/win has a byte order mark before its #! line")
}
