package simulation_test

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fission-krm/fission-krm/internal/cluster/apply"
	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// engines are our programs, and the faults that await them.
type engines struct {
	processes   []*process
	controllers []*controller
	traps       []*trap
	unsprung    int // of those, when faults have stopped
	// refusals has the kinds whose writes the server refuses. lagUntil is when the caches get a kind's changes again.
	refusals map[fission.Kind]refusal
	lagUntil map[fission.Kind]time.Time
	// running counts the commands that have not ended.
	running int
}

type refusal struct {
	until time.Time
	// spares is how many writes still get through.
	spares int
	// status is 403 unless it is set. With a name, only that object is refused.
	status int
	name   string
}

// mishap is what may happen at a write.
type mishap string

const (
	killed      mishap = "is killed after"
	interrupted mishap = "gets SIGTERM after"
	paused      mishap = "is paused before"
	conflicted  mishap = "gets a conflict for"
	unanswered  mishap = "gets no answer to"
)

// trap is a mishap that waits for a write of an engine's: of any kind, or of one.
type trap struct {
	mishap
	kind   fission.Kind
	spares int
	// isForRound leaves out every other ConfigMap than a group's.
	isForRound bool
	// lasts is how long a pause does, or how long it is until the next start.
	lasts time.Duration
}

// process is one run of a program.
type process struct {
	w      *world
	name   string
	ctx    context.Context
	cancel context.CancelFunc
	client *kubeapi.Client
	// isEngine is false for a command that no trap waits for.
	isEngine, isDead bool
	pausedUntil      time.Time
	// downtime is how long after its end another is to start, if a mishap has ended it.
	downtime time.Duration
}

func (w *world) startProcess(name string, isEngine bool) *process {
	p := &process{w: w, name: name, isEngine: isEngine, isDead: w.isOver}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.client = kubeapi.NewClientOf(p, discover)
	w.processes = append(w.processes, p)
	return p
}

func (p *process) kill() {
	p.isDead = true
	p.cancel()
}

func (p *process) failure(ctx context.Context) error {
	if p.isDead {
		return errors.New("the process has been killed")
	}
	return ctx.Err()
}

func (p *process) awaitEndOfPause() {
	for time.Now().Before(p.pausedUntil) && !p.isDead {
		p.w.sleep(time.Until(p.pausedUntil) + p.w.between(p.name, time.Microsecond, time.Millisecond))
	}
}

// send takes a write to the server, with all that may befall it.
func (p *process) send(ctx context.Context, id fission.ID, isDryRun bool, write func() error) error {
	w := p.w
	w.Lock()
	defer w.Unlock()
	if isDryRun || p.isDead {
		return cmp.Or(p.failure(ctx), w.refusalOf(id, 0), onlyIf(isDryRun, write))
	}
	w.sleep(w.between(p.name+id.Name+string(id.Kind), time.Millisecond, 10*time.Millisecond))
	sprung := p.springTrap(id)
	if sprung.mishap == paused {
		p.pausedUntil = time.Now().Add(sprung.lasts)
	}
	p.awaitEndOfPause()
	if err := cmp.Or(p.failure(ctx), w.refusalOf(id, 1)); err != nil {
		return err
	}
	if sprung.mishap == conflicted {
		return conflict(id)
	}
	err := write()
	switch sprung.mishap {
	case killed:
		p.downtime = sprung.lasts
		p.kill()
	case interrupted:
		p.downtime = sprung.lasts
		p.cancel()
	case unanswered:
		return errors.New("connection reset by peer")
	}
	return err
}

func onlyIf(condition bool, do func() error) error {
	if !condition {
		return nil
	}
	return do()
}

func (p *process) springTrap(id fission.ID) (sprung trap) {
	for i, t := range p.w.traps {
		if !p.isEngine || p.isDead || id.Kind == leaseKind || t.kind != "" && t.kind != id.Kind ||
			t.isForRound && !ledger.IsRound(id) {
			continue
		}
		if t.spares--; t.spares < 0 {
			p.w.traps = slices.Delete(p.w.traps, i, i+1)
			p.w.tell("%s %s its write to %s (%s)", p.name, t.mishap, id, t.lasts)
			p.w.mishaps++
			return *t
		}
	}
	return sprung
}

func (w *world) refusalOf(id fission.ID, writes int) error {
	r := w.refusals[id.Kind]
	r.spares -= writes
	switch {
	case !time.Now().Before(r.until), r.name != "" && r.name != id.Name:
		return nil
	case r.spares >= 0:
		w.refusals[id.Kind] = r
		return nil
	case r.status == http.StatusInternalServerError:
		return apierrors.NewInternalError(errors.New("a webhook cannot be called"))
	case r.status == http.StatusNotFound:
		return apierrors.NewNotFound(groupResource(id), id.Name)
	}
	return apierrors.NewForbidden(groupResource(id), id.Name, errors.New("a webhook has refused it"))
}

// run runs a command for one who holds the lock.
func (p *process) run(command func() error) error {
	p.w.running++
	p.w.Unlock()
	err := command()
	p.w.Lock()
	p.w.running--
	p.w.trace("%s ends: %v", p.name, err)
	return err
}

// runApply is a job of CI. It runs again after a mishap, and ends only with any other run.
func (w *world) runApply() {
	p := w.applyOnce("apply")
	for w.running > 0 {
		w.sleep(time.Second)
	}
	if p.downtime > 0 && !w.isOver {
		w.sleep(p.downtime)
		w.isDue = true
	}
}

func (w *world) applyOnce(name string) *process {
	p, commit := w.startProcess(name, true), len(w.commits)-1
	command, deployed := apply.Run, commit
	for ; len(w.commits[deployed].functions) == 0; deployed-- {
		command = apply.Delete
	}
	rendered, disturbances := w.commits[deployed].render(w.rolloutSettings), w.disturbances
	isHeld, commands, waiting := false, w.commands-w.commandsAtWork, map[string]bool{}
	var reasons string
	err := p.run(func() error {
		return command(p.ctx, p.client, rendered, apply.Options{
			Prune: true, Prober: prober{p}, Progress: func([]apply.Pending) {}, Commit: hashOf(deployed),
			Report: func(e kubeapi.Event) {
				if reasons += e.Reason + "\n"; strings.Contains(e.Reason, "approve") {
					name, _, _ := strings.Cut(e.ID.Name, "-")
					waiting[name] = true
				}
				isHeld = isHeld || strings.Contains(e.Reason, "holds there") || len(waiting) > 0
			},
		})
	})
	if !p.isDead {
		w.waiting, w.reasons = waiting, w.reasons+reasons
		w.checkExit(p, commit, err, disturbances == w.disturbances && !isHeld && commands == w.commands)
	}
	p.kill()
	return p
}
