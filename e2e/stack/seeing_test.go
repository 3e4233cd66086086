package stack_test

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

func TestLogsAndInvokeTakeTheLogicalName(t *testing.T) {
	p := newProject(t, poolmgr, func(s *shop) {
		s.MoreSpec = "- {name: nightly, deployment: {dir: extra}, triggers: [{cron: '0 0 30 2 *'}]}\n" +
			"  overlays: {dev: {nameSuffix: -dev, triggers: {'*': {http: {pathPrefix: /dev}}}}}"
	})
	p.apply(t, "--overlay=dev")
	ours := func(args ...string) string {
		return p.Run(t, append([]string{"fission-krm"}, append(args, "--overlay=dev")...)...)
	}
	assert.Equal(t, p.answer(), ours("invoke", "orders"))
	assert.Equal(t, p.answer(), ours("invoke", "orders", p.path("orders")))
	assert.Equal(t, "extra", ours("invoke", "nightly", "-d", "{}"))
	assert.Contains(t, ours("logs", "orders"), "the handler runs")
	assert.Contains(t, ours("logs", "orders", "--build"), "build")
	assert.Contains(t, p.fails(t, "logs", "ordres", "--overlay=dev"), `did you mean "orders"`)
	assert.Contains(t, p.fails(t, "invoke", "orders"), "is not deployed")
}

// syncBuffer is what a program has printed so far.
type syncBuffer struct {
	sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(data []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(data)
}

// await waits for a text, and forgets all up to its end.
func (b *syncBuffer) await(t testing.TB, want string) {
	t.Helper()
	eventually(t, func() string {
		b.Lock()
		defer b.Unlock()
		before, rest, isThere := strings.Cut(b.text.String(), want)
		if isThere {
			b.text.Reset()
			b.text.WriteString(rest)
		}
		return unless(isThere, "it has not printed %q, but:\n%s", want, before)
	})
}

// start runs a command of ours until the test ends, or stop interrupts it.
func (p *project) start(t testing.TB, args ...string) (output *syncBuffer, stop func() error) {
	t.Helper()
	output = &syncBuffer{}
	cmd := exec.CommandContext(t.Context(), "fission-krm", args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = p.Dir, append(os.Environ(), p.Env...), output, output
	require.NoError(t, cmd.Start())
	return output, func() error {
		_ = cmd.Process.Signal(os.Interrupt) // it may have ended
		return cmd.Wait()
	}
}

func TestWatchDeploysEachSave(t *testing.T) {
	p := newProject(t, readyToRun, poolmgr, withExtra, func(s *shop) { s.MoreSpec = "overlays: {dev: {}, prod: {lock: prod.lock.yaml}}" })
	p.promote(t)
	p.refuses(t, "this overlay deploys a lock", "apply", "--watch", "--overlay=prod")
	output, stop := p.start(t, "apply", "--watch")
	output.await(t, "watching for changes")
	extra := p.live(t).Get(t, fission.Function, "extra")
	save := func(name, content, says string) {
		testkit.Write(t, p.Dir, files{name: content})
		output.await(t, says)
	}
	p.losesNothing(t, "saves", []string{"v1 hello", "v2 hello"}, func() {
		output.await(t, "the handler runs")
		save("orders/version.py", "raise RuntimeError('no database')\n", "no database")
		save("fission.yaml", "functons: [", "fission.yaml")
		p.edit(t, code("v2"))
		output.await(t, "deployed in")
		p.serves(t)
	})
	assert.Equal(t, field(extra, "metadata.uid"), field(p.live(t).Get(t, fission.Function, "extra"), "metadata.uid"))
	require.NoError(t, stop())
}
