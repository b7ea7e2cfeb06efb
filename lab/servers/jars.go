package servers

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const copyDependencies = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"

// Jars returns a directory that holds the given Maven artifacts, each written
// "group:artifact:version", and all that they need at run time. Maven fetches
// them once, into .cache/ at the root of the repository that holds the working
// directory. Several processes may call it at once.
func Jars(ctx context.Context, name string, coordinates ...string) (dir string, err error) {
	pom, err := pomFor(coordinates)
	if err != nil {
		return "", err
	}
	root, err := repositoryRoot()
	if err != nil {
		return "", err
	}
	// The digest keeps a change of version from finding the old jars.
	digest := sha256.Sum256(pom)
	dir = filepath.Join(root, ".cache", "jars", fmt.Sprintf("%s-%x", name, digest[:4]))
	if exists(dir) {
		return dir, nil
	}

	// One lock for all names: Maven's own repository is not safe to share either.
	lock, err := lockDir(ctx, filepath.Dir(dir))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if !exists(dir) {
		if err := fetchJars(ctx, pom, dir); err != nil {
			return "", fmt.Errorf("fetch the jars of %s: %w", name, err)
		}
	}
	return dir, nil
}

// fetchJars fills dir by a rename, so that it is either whole or absent.
func fetchJars(ctx context.Context, pom []byte, dir string) error {
	maven, err := exec.LookPath("mvn")
	if err != nil {
		return fmt.Errorf("%w: run `scripts/need java maven`", err)
	}
	work, err := os.MkdirTemp(filepath.Dir(dir), "fetch-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if err := os.WriteFile(filepath.Join(work, "pom.xml"), pom, 0o644); err != nil {
		return err
	}
	err = run(ctx, ProcessConfig{
		Path: maven,
		Args: []string{"--batch-mode", "--quiet", copyDependencies, "-DincludeScope=runtime", "-DoutputDirectory=jars"},
		Dir:  work,
		Log:  filepath.Join(work, "maven.log"),
	})
	if err != nil {
		return err
	}
	return os.Rename(filepath.Join(work, "jars"), dir)
}

func pomFor(coordinates []string) ([]byte, error) {
	pom := []byte("<project><modelVersion>4.0.0</modelVersion>\n" +
		"<groupId>local</groupId><artifactId>jars</artifactId><version>1</version><dependencies>\n")
	for _, coordinate := range coordinates {
		parts := strings.Split(coordinate, ":")
		if len(parts) != 3 {
			return nil, fmt.Errorf("the Maven coordinate %q is not group:artifact:version", coordinate)
		}
		pom = fmt.Appendf(pom, "<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>\n",
			parts[0], parts[1], parts[2])
	}
	return append(pom, "</dependencies></project>\n"...), nil
}

// lockDir creates dir and locks it against other processes until the file is
// closed. It polls because a blocking flock cannot be cancelled.
func lockDir(ctx context.Context, dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			select {
			case <-time.After(200 * time.Millisecond):
				continue
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		_ = file.Close()
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
}

func repositoryRoot() (string, error) {
	start, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for dir := start; ; dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, "lab", "servers")) { // not go.mod, which lab/tools has too
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			return "", fmt.Errorf("no lab/servers in or above %s: run this inside the repository", start)
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
