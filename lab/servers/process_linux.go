package servers

import (
	"bytes"
	"os"
	"strconv"
	"syscall"
)

// dieWithParent has the kernel signal the child when this process dies. A change
// of user clears that request, so it must be made with attr.Credential, which Go
// applies first, and never by a wrapper such as su.
func dieWithParent(attr *syscall.SysProcAttr, sig syscall.Signal) {
	attr.Pdeathsig = sig
}

// children reads /proc because small container images have no ps or pgrep.
func children(parent int) []int {
	entries, _ := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, err := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if err != nil {
			continue
		}
		// "pid (name) state ppid ...", where the name may hold any character.
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		if len(fields) > 1 && string(fields[1]) == strconv.Itoa(parent) {
			pids = append(pids, pid)
		}
	}
	return pids
}
