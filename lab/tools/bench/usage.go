package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/tailrace-go/tailrace/lab/servers"
)

// usage is what a contender cost. It comes from /proc, so it is zero on macOS.
type usage struct {
	CPU, PostgresCPU time.Duration
	// PeakBytes is the most memory that the process has had resident since its start.
	PeakBytes int
}

// watch measures one process, and PostgreSQL, from a moment on.
type watch struct {
	process    *servers.Process
	postmaster int
	began      time.Time
	before     usage
}

func (t *trial) startWatch(p *servers.Process) *watch {
	w := &watch{process: p, postmaster: t.postmasterPID}
	w.before = w.total()
	w.began = time.Now()
	return w
}

func (w *watch) total() usage {
	pid := w.process.PID()
	return usage{CPU: cpuTime(pid), PostgresCPU: cpuTime(w.postmaster), PeakBytes: peakBytes(pid)}
}

// read returns the sample so far.
func (w *watch) read(events int) sample {
	elapsed, now := time.Since(w.began), w.total()
	now.CPU -= w.before.CPU
	now.PostgresCPU -= w.before.PostgresCPU
	return sample{Events: events, Elapsed: elapsed, usage: now}
}

// until returns the sample up to the moment at which the conditions hold.
func (w *watch) until(ctx context.Context, events int, finished ...condition) (sample, error) {
	at, err := await(ctx, w.process, finished...)
	s := w.read(events)
	s.Elapsed = at.Sub(w.began)
	return s, err
}

// cpuTime is the user and system time of a process and its children, living and dead.
func cpuTime(pid int) (total time.Duration) {
	const tick = 10 * time.Millisecond // USER_HZ is 100
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0
	}
	// After the name come the state, ten other fields, and utime, stime, cutime and cstime.
	for _, field := range bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])[11:15] {
		total += time.Duration(number(field)) * tick
	}
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
	for child := range bytes.FieldsSeq(children) {
		total += cpuTime(number(child))
	}
	return total
}

func peakBytes(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, found := bytes.Cut(status, []byte("VmHWM:"))
	if !found {
		return 0
	}
	return number(bytes.Fields(rest)[0]) << 10
}

func number(field []byte) int {
	n, _ := strconv.Atoi(string(field)) // the kernel writes only numbers there
	return n
}
