package servers

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	// startTimeout is generous because several JVMs may start at once on a busy machine.
	startTimeout = 3 * time.Minute
	probeTimeout = 5 * time.Second
	probePause   = 20 * time.Millisecond
	stopTimeout  = 15 * time.Second
	logTailBytes = 4096
)

// ProcessConfig describes a child process.
type ProcessConfig struct {
	// Path is the program, and Args its arguments.
	Path string
	Args []string
	// Env holds "NAME=value" entries to add to this process's environment.
	Env []string
	// Dir is the working directory.
	Dir string
	// Log is the file that the program's output is appended to. It is required.
	Log string
	// Unprivileged runs the program as another user when this process is root,
	// for servers that refuse to run as root. See [UnprivilegedDir].
	Unprivileged bool
	// StopSignal asks the program to exit, on Stop and when this process dies.
	// The default is SIGKILL.
	StopSignal syscall.Signal
}

// Process is a child process in a process group of its own, so that a
// terminal's Ctrl-C reaches only the parent, which stops things in order.
type Process struct {
	cfg  ProcessConfig
	cmd  *exec.Cmd
	done chan struct{}
	err  error // set before done is closed
}

// StartProcess starts a program and returns without waiting for it.
func StartProcess(cfg ProcessConfig) (*Process, error) {
	cfg.StopSignal = cmp.Or(cfg.StopSignal, syscall.SIGKILL)
	attr := &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(attr, cfg.StopSignal)
	if cfg.Unprivileged {
		var err error
		if attr.Credential, err = unprivilegedUser(); err != nil {
			return nil, err
		}
	}
	log, err := os.OpenFile(cfg.Log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, fmt.Errorf("open the log of %s: %w", cfg.Path, err)
	}
	defer log.Close()

	cmd := exec.Command(cfg.Path, cfg.Args...)
	cmd.Dir, cmd.SysProcAttr = cfg.Dir, attr
	cmd.Env = append(cmd.Environ(), cfg.Env...)
	cmd.Stdout, cmd.Stderr = log, log

	p := &Process{cfg: cfg, cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go p.supervise(started)
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", p.name(), err)
	}
	return p, nil
}

func (p *Process) supervise(started chan<- error) {
	// Linux sends the parent-death signal when the thread that forked ends, not
	// the process. Holding the thread keeps Go from retiring it early.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	err := p.cmd.Start()
	started <- err
	if err == nil {
		p.err = p.cmd.Wait()
		close(p.done)
	}
}

// run runs a program to its end.
func run(ctx context.Context, cfg ProcessConfig) error {
	p, err := StartProcess(cfg)
	if err != nil {
		return err
	}
	defer p.Kill()
	return p.Wait(ctx)
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Running reports whether the process has yet to exit. A frozen one is running.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Wait waits for the process to exit. An error ends with the last of its log.
func (p *Process) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return fmt.Errorf("wait for %s: %w", p.name(), ctx.Err())
	case <-p.done:
	}
	if p.err != nil {
		return fmt.Errorf("%s: %w\n%s", p.name(), p.err, p.LogTail())
	}
	return nil
}

// WaitReady calls probe until it returns nil. It gives up when the process
// exits, when ctx ends, or after three minutes.
func (p *Process) WaitReady(ctx context.Context, probe func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		attempt, cancel := context.WithTimeout(ctx, probeTimeout)
		err := probe(attempt)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-p.done:
			return fmt.Errorf("%s ended before it was ready (%s):\n%s", p.name(), p.cmd.ProcessState, p.LogTail())
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready: %w: %w\n%s", p.name(), ctx.Err(), err, p.LogTail())
		case <-time.After(probePause):
		}
	}
}

// Signal sends sig to the process's group. It does nothing after the process
// has exited, when its id may be someone else's.
func (p *Process) Signal(sig syscall.Signal) {
	if p.Running() {
		_ = syscall.Kill(-p.PID(), sig) // fails only if it has just exited
	}
}

// signalChildren reaches children that left the group, as PostgreSQL's all do.
// The process must be stopped, or it could fork one more, or reap one and free its id.
func (p *Process) signalChildren(sig syscall.Signal) {
	if !p.Running() {
		return
	}
	for _, pid := range children(p.PID()) {
		_ = syscall.Kill(pid, sig)
	}
}

// Freeze suspends the process and its children. Their connections stay open.
func (p *Process) Freeze() {
	p.Signal(syscall.SIGSTOP)
	p.signalChildren(syscall.SIGSTOP)
}

// Thaw undoes Freeze.
func (p *Process) Thaw() {
	p.signalChildren(syscall.SIGCONT)
	p.Signal(syscall.SIGCONT)
}

// Kill sends SIGKILL to the process and its children, and waits for it to exit.
func (p *Process) Kill() {
	p.Signal(syscall.SIGSTOP)
	p.signalChildren(syscall.SIGKILL)
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Stop sends the stop signal and waits for the process to exit, frozen or not.
// After 15 seconds it kills it.
func (p *Process) Stop() {
	p.Signal(p.cfg.StopSignal)
	p.Thaw()
	select {
	case <-p.done:
	case <-time.After(stopTimeout):
		p.Kill()
	}
}

// LogTail returns the last few kilobytes of the process's output.
func (p *Process) LogTail() string {
	log, err := os.Open(p.cfg.Log)
	if err != nil {
		return err.Error()
	}
	defer log.Close()
	_, _ = log.Seek(-logTailBytes, io.SeekEnd) // a shorter log is read from its start
	tail, _ := io.ReadAll(log)
	return strings.TrimSpace(string(tail))
}

func (p *Process) name() string { return filepath.Base(p.cfg.Path) }
