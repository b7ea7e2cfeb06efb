package app

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

var (
	// brokerVariable is a name, in capitals, that speaks of a broker: Tailrace's own or
	// a slip of one, or the usual name of another client's address.
	brokerVariable = regexp.MustCompile(`^TAILRACE.*(KAF|FKA|BROK|KERS|RAB|MQ|BOOTSTRAP)|KAFKA.*(BROKER|BOOTSTRAP)|^T.*RABBITMQ_URL$`)
	// notASetting is a variable of the tests, or one that Kubernetes makes for a service.
	notASetting = regexp.MustCompile(`^TAILRACE_TEST_|_SERVICE_HOST$|_PORT(_|$)`)
)

// checkNoBroker is for a process that has no broker and names no roles. It may be
// meant only to publish. With any sign that it was meant to send, it must not
// start: nothing else would stop its outbox from growing.
func (a *App) checkNoBroker() error {
	const fix = "set TAILRACE_KAFKA_BROKERS (Config.Kafka.Brokers) or TAILRACE_RABBITMQ_URL, " +
		"or set TAILRACE_ROLES to publisher if another process sends the events"
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if upper := strings.ToUpper(name); brokerVariable.MatchString(upper) && !notASetting.MatchString(upper) {
			return fmt.Errorf("there is a variable %s, but the settings name no broker: %s", name, fix)
		}
	}
	if len(a.topics) > 0 {
		return errors.New("App.CreateTopics was called, but the settings name no broker: " + fix)
	}
	a.cfg.Logger.Warn("the settings name no broker, so this process sends nothing: " + fix)
	return nil
}
