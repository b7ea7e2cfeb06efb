package servers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// Java describes a JVM that runs mainClass from the jars in a directory, with
// its log and its temporary files in dir. It is tuned to start fast and stay
// small beside several others, not for peak throughput.
func Java(jars, dir, mainClass string, args ...string) (ProcessConfig, error) {
	java, err := findJava()
	if err != nil {
		return ProcessConfig{}, err
	}
	options := []string{
		"-Xms64m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1",
		"-XX:-UsePerfData", // a killed JVM would leave that file behind
		"-Djava.io.tmpdir=" + dir,
		"-Djava.net.preferIPv4Stack=true",
		"-Dlog4j2.level=INFO",
		"-cp", filepath.Join(jars, "*"), mainClass,
	}
	return ProcessConfig{Path: java, Args: slices.Concat(options, args), Dir: dir, Log: filepath.Join(dir, "java.log")}, nil
}

// findJava prefers Homebrew's to PATH, because Homebrew does not link its JDK
// and macOS has a stub of the same name. scripts/need looks in the same order.
func findJava() (string, error) {
	for _, home := range []string{os.Getenv("JAVA_HOME"), "/opt/homebrew/opt/openjdk", "/usr/local/opt/openjdk"} {
		if java := filepath.Join(home, "bin", "java"); home != "" && exists(java) {
			return java, nil
		}
	}
	java, err := exec.LookPath("java")
	if err != nil {
		return "", fmt.Errorf("%w: run `scripts/need java`", err)
	}
	return java, nil
}
