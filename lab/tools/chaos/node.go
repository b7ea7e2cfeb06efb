package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/tailrace-go/tailrace/lab/servers"
)

// exitOverdue is the status of a service whose shutdown ran out of time.
const exitOverdue = 3

// node is a forwarder or a consumer, with its own link to the database.
type node struct {
	name    string
	link    *servers.Proxy
	service service // as of its next start
	command servers.ProcessConfig
	process *servers.Process
}

func newNode(name, logs string, link *servers.Proxy, s service) (*node, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	n := &node{name: name, link: link, service: s, command: servers.ProcessConfig{Path: self, Log: filepath.Join(logs, name+".log")}}
	return n, n.start()
}

func (n *node) start() error {
	encoded, err := json.Marshal(n.service)
	if err != nil {
		return err
	}
	n.command.Args = []string{serviceCommand, string(encoded)}
	process, err := servers.StartProcess(n.command)
	if err == nil {
		n.process = process
	}
	return err
}

// alive fails if the process has ended by itself, which no fault excuses.
func (n *node) alive() error {
	if n.process.Running() {
		return nil
	}
	return fmt.Errorf("%s ended by itself:\n%s", n.name, n.process.LogTail())
}

// stop sends SIGTERM, and fails unless the process then exits cleanly and in time.
func (n *node) stop(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*shutdownTimeout)
	defer cancel()
	n.process.Signal(syscall.SIGTERM)
	if err := n.process.Wait(ctx); err != nil {
		return fmt.Errorf("stop %s: %w", n.name, err)
	}
	return nil
}

// dump ends the process with the stacks of its goroutines in its log.
func (n *node) dump(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, shutdownTimeout)
	defer cancel()
	n.process.Signal(syscall.SIGQUIT)
	_ = n.process.Wait(ctx) // the status is that of the signal
}

func (n *node) kill(_ context.Context, hold func()) error {
	if err := n.alive(); err != nil {
		return err
	}
	n.process.Kill()
	hold()
	return n.start()
}

// restart lets the shutdown run out of time, as it may while a server is silent.
func (n *node) restart(ctx context.Context, hold func()) error {
	err := n.stop(ctx)
	if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != exitOverdue) {
		return err
	}
	hold()
	return n.start()
}
