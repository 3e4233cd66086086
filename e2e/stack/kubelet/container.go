package kubelet

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type container struct {
	pod    *pod
	spec   corev1.Container
	status corev1.ContainerStatus
}

func (p *pod) newContainer(spec corev1.Container) *container {
	return &container{pod: p, spec: spec, status: corev1.ContainerStatus{
		Name: spec.Name, Image: spec.Image, State: waiting("ContainerCreating", ""),
	}}
}

func waiting(reason, message string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}

func (c *container) succeeded() bool {
	return c.status.State.Terminated != nil && c.status.State.Terminated.ExitCode == 0
}

func (c *container) wait(ctx context.Context, reason, message string) {
	c.pod.report(ctx, func() { c.status.State = waiting(reason, message) })
}

// keepRunning runs the container, and again for as long as the policy says and the Pod is wanted.
// As in Kubernetes, the first restart comes at once.
func (c *container) keepRunning(ctx context.Context, policy corev1.RestartPolicy) {
	image, isPulled := c.pull(ctx)
	for restarts := 0; isPulled && c.pod.wanted.Err() == nil; {
		if err := c.runOnce(ctx, image, restarts); err != nil {
			c.wait(ctx, "CreateContainerConfigError", err.Error())
			pause(c.pod.wanted, time.Second)
			continue
		}
		isFinal := policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure && c.succeeded()
		if isFinal || c.pod.wanted.Err() != nil {
			return
		}
		c.pod.report(ctx, func() {
			c.status.LastTerminationState = c.status.State
			if restarts > 0 {
				c.status.State = waiting("CrashLoopBackOff", "back-off restarting failed container")
			}
		})
		if restarts > 0 {
			pause(c.pod.wanted, backOff(restarts))
		}
		restarts++
	}
}

// runOnce returns when the container has exited, or an error if it could not be started.
func (c *container) runOnce(ctx context.Context, image Image, restarts int) error {
	root := filepath.Join(c.pod.dir, "containers", c.spec.Name)
	defer removeRoot(root)
	if err := c.makeRoot(root, image); err != nil {
		return err
	}
	cmd, err := c.command(ctx, root, image)
	if err != nil {
		return err
	}
	log, err := newLog(c.pod.logPath(c.pod.object.Namespace, c.pod.object.Name, c.spec.Name))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := c.pod.network.inside(cmd.Start); err != nil {
		return err
	}
	if c.pod.GoesFirst(c.pod.object) {
		_ = syscall.Setpriority(syscall.PRIO_PGRP, cmd.Process.Pid, -10) // it may have ended
	}
	started := metav1.Now()
	c.pod.report(ctx, func() {
		c.status.RestartCount = int32(restarts)
		c.status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: started}}
		c.status.ImageID = imageID(c.spec.Image)
		c.status.Started, c.status.Ready = new(true), c.spec.ReadinessProbe == nil
	})
	running, exited := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	helpers.Go(func() { c.probeReadiness(running) })
	helpers.Go(func() { c.stopWhenUnhealthy(running, cmd.Process) })
	helpers.Go(func() { c.stopWhenDeleted(running, cmd.Process) })
	_ = cmd.Wait()                                      // the exit code says it all
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // whatever it has started goes with it
	exited()
	helpers.Wait()
	end := &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: started, FinishedAt: metav1.Now()}
	if !cmd.ProcessState.Success() {
		end.Reason, end.ExitCode = "Error", int32(uint8(cmd.ProcessState.ExitCode()))
	}
	c.pod.report(ctx, func() { c.status.State, c.status.Ready = corev1.ContainerState{Terminated: end}, false })
	return nil
}

func (c *container) command(ctx context.Context, root string, image Image) (*exec.Cmd, error) {
	variables, err := c.variables(ctx)
	if err != nil {
		return nil, err
	}
	program := c.spec.Command
	if len(program) == 0 {
		program = image.Entrypoint
	}
	args := slices.Concat(program, c.spec.Args)
	for i, arg := range args {
		args[i] = variables.expand(arg)
	}
	if len(args) == 0 {
		return nil, fmt.Errorf("neither %s nor its container has a command", c.spec.Image)
	}
	path := args[0]
	if !strings.Contains(path, "/") {
		for _, dir := range slices.Backward(filepath.SplitList(variables["PATH"])) {
			if _, err := os.Lstat(filepath.Join(root, dir, args[0])); err == nil {
				path = filepath.Join(dir, args[0])
			}
		}
	}
	user := c.user(image)
	cmd := exec.CommandContext(c.pod.allowed, filepath.Join("/", path))
	cmd.Args, cmd.Env, cmd.Dir = args, variables.list(), cmp.Or(c.spec.WorkingDir, "/")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Chroot: root, Setpgid: true, Credential: &syscall.Credential{Uid: user, Gid: user},
	}
	return cmd, nil
}

func (c *container) user(image Image) uint32 {
	own := cmp.Or(c.spec.SecurityContext, &corev1.SecurityContext{})
	pods := cmp.Or(c.pod.object.Spec.SecurityContext, &corev1.PodSecurityContext{})
	return uint32(*cmp.Or(own.RunAsUser, pods.RunAsUser, &image.User))
}

func (c *container) stopWhenDeleted(running context.Context, process *os.Process) {
	select {
	case <-running.Done():
	case <-c.pod.wanted.Done():
		c.askToStop(running, process)
	}
}

// stopWhenUnhealthy ends a container that fails its liveness probe, within the Pod's grace period.
func (c *container) stopWhenUnhealthy(running context.Context, process *os.Process) {
	if !c.failsLiveness(running) || c.pod.wanted.Err() != nil {
		return
	}
	c.pod.Log.Printf("%s/%s: %s has failed its liveness probe", c.pod.object.Namespace, c.pod.object.Name, c.spec.Name)
	grace, cancel := context.WithTimeout(running, gracePeriod(*c.pod.object.Spec.TerminationGracePeriodSeconds))
	defer cancel()
	c.askToStop(grace, process)
	<-grace.Done()
	_ = process.Kill() // it may have ended
}

// askToStop runs the preStop hook, if it is a sleep, and then signals the process.
func (c *container) askToStop(ctx context.Context, process *os.Process) {
	if hooks := c.spec.Lifecycle; hooks != nil && hooks.PreStop != nil && hooks.PreStop.Sleep != nil {
		pause(ctx, time.Duration(hooks.PreStop.Sleep.Seconds)*time.Second)
	}
	_ = process.Signal(syscall.SIGTERM) // it may have ended
}
