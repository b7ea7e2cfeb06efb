// Package text holds the rules for text: names, what PostgreSQL can store, what a
// terminal can show, and times as people write them.
package text

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// Storable reports whether PostgreSQL accepts s as text.
func Storable(s string) bool {
	return utf8.ValidString(s) && strings.IndexByte(s, 0) < 0
}

// Clip makes s storable, and cuts it to about limit bytes.
func Clip(s string, limit int) string {
	if len(s) > limit {
		s = strings.ToValidUTF8(s[:limit], "\uFFFD") + "…"
	}
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}

var kafkaName = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

// CheckTopic applies Kafka's rule for topic names.
func CheckTopic(topic string) error {
	if len(topic) > 249 || topic == "." || topic == ".." || !kafkaName.MatchString(topic) {
		return errors.New(`use 1 to 249 letters, digits, dots, underscores and hyphens, and not "." or ".."`)
	}
	return nil
}

// CheckName applies the rule for services and handlers, whose names make up a
// consumer group's.
func CheckName(name string) error {
	if len(name) > 100 || !kafkaName.MatchString(name) {
		return errors.New("use 1 to 100 letters, digits, dots, underscores and hyphens")
	}
	return nil
}

// Identifier returns s if it is short text, and otherwise a digest that stands
// for it, so that any bytes from a broker can be stored and indexed as an id.
func Identifier(s string) string {
	if len(s) <= 255 && Storable(s) {
		return s
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(s)))
}
