package main

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/e2e/stack"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// TestTheDemo runs each command that it prints, and then those of Getting started, as they are written.
func TestTheDemo(t *testing.T) {
	if missing := stack.Missing(); missing != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), "CI may skip nothing: %v", missing)
		testkit.Skip(t, missing.Error())
	}
	ctx, stop := context.WithTimeout(t.Context(), 10*time.Minute)
	defer stop()
	dir := t.TempDir()
	demo := exec.CommandContext(ctx, testkit.Checkout("bin/demo"), "-dir", dir)
	demo.Stderr, demo.Cancel = os.Stderr, func() error { return demo.Process.Signal(os.Interrupt) }
	stdout, err := demo.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, demo.Start())

	var commands []string
	for lines := bufio.NewScanner(stdout); lines.Scan() && !strings.HasPrefix(lines.Text(), "Press Ctrl-C"); {
		if command, isCommand := strings.CutPrefix(lines.Text(), "  "); isCommand {
			commands = append(commands, command)
		}
	}
	require.NotEmpty(t, commands)
	user := testkit.Command{Dir: testkit.Checkout(), Env: []string{
		"TMPDIR=" + t.TempDir(), "HOME=" + t.TempDir(), "KUBECONFIG=" + os.DevNull, "no_proxy=127.0.0.1",
	}}
	seen := user.Run(t, "timeout", "5m", "bash", "-ec", strings.Join(commands, "\n"))
	assert.Regexp(t, `(?s)^Hello, world!\n.*\nHello, GitOps!\n.*healthy.*no database\n.*was turned back.*\nHello, GitOps!\nREVISION .* turned back `, seen)
	followGettingStarted(t, testkit.Command{Dir: t.TempDir(), Env: append(user.Env,
		"KUBECONFIG="+dir+"/demo.kubeconfig", "PATH="+testkit.Checkout("bin")+":"+os.Getenv("PATH"))})

	stop()
	_ = demo.Wait() // it reports the context's end
	assert.True(t, demo.ProcessState.Success())
	assert.NoFileExists(t, dir+"/demo.kubeconfig")
}

// followGettingStarted holds that each command prints the lines that the page shows below it.
func followGettingStarted(t *testing.T, user testkit.Command) {
	t.Helper()
	varying := regexp.MustCompile(`\b[0-9a-f]{10}\b|\w{3} \d\d \d\d:\d\d:\d\d`)
	plain := func(s string) string { return strings.Join(strings.Fields(varying.ReplaceAllString(s, "_")), " ") }
	blocks := testkit.CodeBlocks(t, "docs/getting-started.md", "console")
	require.NotEmpty(t, blocks)
	var printed string
	for line := range strings.Lines(strings.Join(blocks, "")) {
		if command, isCommand := strings.CutPrefix(line, "$ "); isCommand {
			printed = user.Run(t, "bash", "-ec", "exec 2>&1\n"+command)
		} else if line != "…\n" {
			assert.Contains(t, plain(printed), plain(line))
		}
	}
}
