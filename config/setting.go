package config

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"unicode"

	"github.com/tailrace-go/tailrace/internal/logs"
)

const envPrefix = "TAILRACE_"

// Setting is one field of a [Config] that can be given as text. Only those from
// [Config.Settings] can be set.
type Setting struct {
	// Name is the environment variable, such as TAILRACE_KAFKA_BROKERS.
	Name string
	// Field is the path in [Config], such as Kafka.Brokers.
	Field string
	// Help is one line for a person.
	Help string
	// Default is the value of an unset field, as text.
	Default string
	// Secret marks a value that is never shown. It can also come from the file
	// named by the variable Name_FILE.
	Secret bool

	// literal marks a password, in which quotes may be meant.
	literal bool
	parse   func(text string) error
	// check fills in the default and tidies the field. With an error it also
	// returns the field as text.
	check func() (string, error)
}

// SettingError reports one bad setting. [FromEnv] and [Config.Resolve] join one
// for each, as [errors.Join] does. It holds no secret.
type SettingError struct {
	// Name and Field are those of the [Setting].
	Name, Field string
	// Err says what is wrong, and how to fix it.
	Err error

	value string // empty if it may not be shown
}

func (e *SettingError) Error() string {
	if e.value == "" {
		return fmt.Sprintf("%s (Config.%s) is not valid: %v", e.Name, e.Field, e.Err)
	}
	return fmt.Sprintf("%s (Config.%s) is %q: %v", e.Name, e.Field, e.value, e.Err)
}

// Unwrap returns Err.
func (e *SettingError) Unwrap() error { return e.Err }

// FromEnv reads the TAILRACE_ variables. It reports every bad one at once, each
// as a [*SettingError]. Fields whose variable is unset stay zero. A variable that
// is no setting gets a warning, by name, from [slog.Default].
func FromEnv() (Config, error) {
	var c Config
	var errs []error
	var known []string
	for _, s := range c.Settings() {
		errs = append(errs, s.LoadEnv())
		if known = append(known, s.Name); s.Secret {
			known = append(known, s.Name+"_FILE")
		}
	}
	logs.UnknownVariables(slog.Default(), known)
	return c, errors.Join(errs...)
}

// Flag is the setting's command-line name, such as kafka-brokers.
func (s Setting) Flag() string {
	return strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(s.Name, envPrefix), "_", "-"))
}

// Set parses text into the field. Space around it is ignored, as is a pair of
// quotes, except round a password or token. Blank text changes nothing.
func (s Setting) Set(text string) error {
	text = trim(text)
	// Env files are often written with quotes that their reader keeps.
	if last := len(text) - 1; !s.literal && last > 0 && text[0] == text[last] && (text[0] == '"' || text[0] == '\'') {
		text = trim(text[1:last])
	}
	if text == "" {
		return nil
	}
	if err := s.parse(text); err != nil {
		return s.refuse(text, err)
	}
	return s.resolve()
}

// LoadEnv sets the field from its environment variable, if that is set.
func (s Setting) LoadEnv() error {
	text, path := trim(os.Getenv(s.Name)), trim(os.Getenv(s.Name+"_FILE"))
	if !s.Secret || path == "" {
		return s.Set(text)
	}
	if text != "" {
		return s.refuse("", fmt.Errorf("it and %s_FILE are both set: unset one", s.Name))
	}
	content, err := os.ReadFile(path)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err // without the path, which may be the secret itself by mistake
	}
	if err != nil {
		return s.refuse("", fmt.Errorf("read the file that %s_FILE names: %w", s.Name, err))
	}
	if text = trim(string(content)); text == "" {
		return s.refuse("", fmt.Errorf("the file that %s_FILE names is empty: write the value into it", s.Name))
	}
	return s.Set(text)
}

func (s Setting) resolve() error {
	if text, err := s.check(); err != nil {
		return s.refuse(text, err)
	}
	return nil
}

func (s Setting) refuse(text string, err error) error {
	// An @ or = suggests a URL or a connection string, pasted into the wrong place.
	if s.Secret || strings.ContainsAny(text, "@=") {
		text = ""
	}
	return &SettingError{Name: s.Name, Field: s.Field, Err: err, value: text}
}

// trim drops the space round s, and the byte order mark of a file from Windows.
func trim(s string) string {
	return strings.TrimFunc(s, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
}
