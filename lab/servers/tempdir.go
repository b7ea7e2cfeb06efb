package servers

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// ownerFile is in each temporary directory, and is locked while the process that
// made the directory lives.
const ownerFile = ".tailrace-owner"

// TempDir creates a temporary directory, which the caller removes. If this process
// is killed first, a later call in another process removes it.
func TempDir(name string) (string, error) {
	removeOrphans()
	dir, err := os.MkdirTemp("", "tailrace-"+name+"-")
	if err != nil {
		return "", err
	}
	// The file gets its name only once it is locked, or it would pass for an orphan's.
	// Its descriptor stays open for good.
	owner := filepath.Join(dir, ownerFile)
	if _, err = lockFile(owner+".new", syscall.O_CREAT); err == nil {
		err = os.Rename(owner+".new", owner)
	}
	if err != nil {
		return "", errors.Join(err, os.RemoveAll(dir))
	}
	return dir, nil
}

func removeOrphans() {
	owners, _ := filepath.Glob(filepath.Join(os.TempDir(), "tailrace-*", ownerFile))
	for _, owner := range owners {
		if fd, err := lockFile(owner, 0); err == nil {
			_ = os.RemoveAll(filepath.Dir(owner))
			_ = syscall.Close(fd)
		}
	}
}

// lockFile returns a bare descriptor, because the collector would close an os.File.
func lockFile(path string, flags int) (int, error) {
	fd, err := syscall.Open(path, flags|syscall.O_RDONLY|syscall.O_CLOEXEC, 0o600)
	if err != nil {
		return 0, err
	}
	if err := syscall.Flock(fd, syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return 0, errors.Join(err, syscall.Close(fd))
	}
	return fd, nil
}
