package config

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

// The checks here word their own errors, because a parser's quotes the password.

var (
	postgresScheme = regexp.MustCompile(`^(?i)postgres(ql)?://`)
	keyAndValue    = regexp.MustCompile(`^[\w.]+\s*=`)
	// An @ in the path means that a slash in the password has ended the host early.
	slashInPassword = regexp.MustCompile(`^\w+://[^/@]*:[^/@]*/[^?]*@`)
)

// tidyDatabaseURL checks only the form, and leaves the rest to the driver. That
// takes all that is not a URL for key=value, even a JDBC URL, and would send the
// key, password and all, to a default host.
func tidyDatabaseURL(s string) (string, error) {
	s = postgresScheme.ReplaceAllStringFunc(s, strings.ToLower)
	if s == "" || keyAndValue.MatchString(s) || postgresScheme.MatchString(s) && !slashInPassword.MatchString(s) {
		return s, nil
	}
	return s, errors.New("write it as postgres://user:password@host:5432/database, with special characters percent-encoded")
}

func checkRabbitMQURL(s string) (string, error) {
	if s == "" {
		return s, nil
	}
	u, err := url.Parse(s)
	// An @ after the host means that a /, ? or # in the password has ended the host early.
	if err != nil || (u.Scheme != "amqp" && u.Scheme != "amqps") || u.Hostname() == "" ||
		strings.ContainsAny(u.Host, ",;") || strings.Contains(u.EscapedPath()+u.RawQuery+u.Fragment, "@") {
		return s, errors.New("write one URL, as amqp://user:password@host:5672/vhost or amqps://…, with special characters percent-encoded")
	}
	return s, nil
}
