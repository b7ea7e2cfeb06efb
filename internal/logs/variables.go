package logs

import (
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
)

// othersVariables are those of the tests and of Kafka Connect, and those that
// Kubernetes makes for a service whose name begins with tailrace.
var othersVariables = regexp.MustCompile(`^TAILRACE_(TEST_|DEBEZIUM_PASSWORD$)|_SERVICE_HOST$|_PORT(_|$)`)

// UnknownVariables warns of TAILRACE_ variables that are set and not among known.
// It is no error, since a release that is rolled back meets its successor's.
func UnknownVariables(log *slog.Logger, known []string) {
	var unknown []string
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "TAILRACE_") && value != "" && !slices.Contains(known, name) && !othersVariables.MatchString(name) {
			unknown = append(unknown, name)
		}
	}
	if len(unknown) > 0 {
		log.Warn(`these variables are not settings, and are ignored: "tailrace help settings" lists the names`, "variables", unknown)
	}
}
