package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/tailrace-go/tailrace/internal/text"
)

// This file has a constructor for each kind of setting. A kind tidies and
// checks in one place, so a value set in Go and one typed in a variable agree.

func plain[T ~string](name, field string, p *T, help string, tidy func(string) (string, error)) Setting {
	return Setting{
		Name: envPrefix + name, Field: field, Help: help,
		parse: func(s string) error { *p = T(s); return nil },
		check: func() (string, error) {
			given := trim(string(*p))
			clean, err := tidy(given)
			*p = T(clean)
			return given, err
		},
	}
}

func verbatim(name, field string, p *string, help string) Setting {
	return plain(name, field, p, help, func(s string) (string, error) { return s, nil })
}

// toggle is a setting that is off by default.
func toggle(name, field string, p *bool, help string) Setting {
	return Setting{
		Name: envPrefix + name, Field: field, Help: help, Default: "false",
		check: anyValue,
		parse: func(s string) error {
			switch strings.ToLower(s) {
			case "true", "yes", "on", "1":
				*p = true
			case "false", "no", "off", "0":
				*p = false
			default:
				return errors.New("write true or false")
			}
			return nil
		},
	}
}

func secretURL(name, field string, p *string, help string, tidy func(string) (string, error)) Setting {
	s := plain(name, field, p, help, tidy)
	s.Secret = true
	return s
}

// password leaves a value that was set in Go as it is, space and all.
func password(name, field string, p *string, help string) Setting {
	s := verbatim(name, field, p, help)
	s.Secret, s.literal, s.check = true, true, anyValue
	return s
}

func anyValue() (string, error) { return "", nil }

var schemaName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,62}$`)

// schema folds case as PostgreSQL does for a name without quotes.
func schema(name, field string, p *string, help string) Setting {
	const usual = "tailrace"
	s := plain(name, field, p, help, func(s string) (string, error) {
		s = cmp.Or(strings.ToLower(s), usual)
		if !schemaName.MatchString(s) || strings.HasPrefix(s, "pg_") {
			return s, errors.New("use up to 63 letters, digits and underscores, not starting with a digit or pg_")
		}
		return s, nil
	})
	s.Default = usual
	return s
}

func label(name, field string, p *string, help string) Setting {
	return plain(name, field, p, help, func(s string) (string, error) {
		if s == "" {
			return s, nil
		}
		return s, text.CheckName(s)
	})
}

func listenAddress(name, field string, p *string, help string) Setting {
	return plain(name, field, p, help, func(s string) (string, error) {
		if _, ok := hostOf(s); s != "" && !ok {
			return s, errors.New("write host:port, such as 127.0.0.1:9090")
		}
		return s, nil
	})
}

func hostOf(address string) (host string, ok bool) {
	host, port, err := net.SplitHostPort(address)
	if err != nil || strings.ContainsAny(host, "/@ ") {
		return "", false
	}
	_, err = strconv.ParseUint(port, 10, 16)
	return host, err == nil
}

// choice takes one of allowed, the first by default.
func choice[T ~string](name, field string, p *T, allowed []T, help string) Setting {
	s := plain(name, field, p, help+": "+join(allowed, ", "), func(s string) (string, error) {
		return oneOf(cmp.Or(s, string(allowed[0])), allowed)
	})
	s.Default = string(allowed[0])
	return s
}

func oneOf[T ~string](s string, allowed []T) (string, error) {
	for _, a := range allowed {
		if strings.EqualFold(s, string(a)) {
			return string(a), nil
		}
	}
	return s, fmt.Errorf("choose among %s", join(allowed, ", "))
}

func join[T ~string](items []T, separator string) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = string(item)
	}
	return strings.Join(words, separator)
}

func list[T ~string](name, field string, p *[]T, help string, tidy func(string) (string, error)) Setting {
	separates := func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }
	return Setting{
		Name: envPrefix + name, Field: field, Help: help,
		parse: func(s string) error { *p = []T{T(s)}; return nil },
		check: func() (string, error) {
			given := join(*p, ",")
			*p = nil // a new slice: the old one is the caller's
			for item := range strings.FieldsFuncSeq(given, separates) {
				clean, err := tidy(item)
				if err != nil {
					return given, err
				}
				if !slices.Contains(*p, T(clean)) {
					*p = append(*p, T(clean))
				}
			}
			return given, nil
		},
	}
}

func choices[T ~string](name, field string, p *[]T, allowed []T, help string) Setting {
	return list(name, field, p, help+": "+join(allowed, ", "), func(s string) (string, error) { return oneOf(s, allowed) })
}

func addresses(name, field string, p *[]string, help string) Setting {
	return list(name, field, p, help, func(s string) (string, error) {
		if host, ok := hostOf(s); !ok || host == "" {
			return s, errors.New("write each address as host:port, with no scheme, such as kafka-1:9092,kafka-2:9092")
		}
		return s, nil
	})
}

// number is a setting whose zero means usual.
type number[T int | time.Duration] struct {
	usual, least, most T
	parse              func(string) (T, error)
	format             func(T) string
}

func (n number[T]) setting(name, field string, p *T, help string) Setting {
	inRange := func(v T) error {
		switch {
		case v < n.least:
			return fmt.Errorf("the least is %s; leave it unset for %s", n.format(n.least), n.format(n.usual))
		case v > n.most:
			return fmt.Errorf("the most is %s; leave it unset for %s", n.format(n.most), n.format(n.usual))
		}
		return nil
	}
	return Setting{
		Name: envPrefix + name, Field: field, Help: help, Default: n.format(n.usual),
		parse: func(s string) (err error) {
			if *p, err = n.parse(s); err != nil {
				return err
			}
			return inRange(*p) // a typed 0 is a wish, not a request for the default
		},
		check: func() (string, error) {
			*p = cmp.Or(*p, n.usual)
			return n.format(*p), inRange(*p)
		},
	}
}

var groupedDigits = regexp.MustCompile(`^\d{1,3}([,_ ]\d{3})+$`)

func parseCount(s string) (int, error) {
	if groupedDigits.MatchString(s) {
		s = strings.NewReplacer(",", "", "_", "", " ", "").Replace(s)
	}
	n, err := strconv.Atoi(s)
	if err != nil {
		return 0, errors.New("write a whole number")
	}
	return n, nil
}

func count(name, field string, p *int, usual, most int, help string) Setting {
	return number[int]{usual, 1, most, parseCount, strconv.Itoa}.setting(name, field, p, help)
}

func parseSize(s string) (int, error) {
	if n, err := parseCount(s); err == nil {
		return n, nil
	}
	// "1,5 MB" is one and a half to some people, and "1.000" a thousand.
	ambiguous := strings.Contains(s, ",") || !strings.ContainsFunc(s, unicode.IsLetter)
	n, err := humanize.ParseBytes(s)
	if err != nil || ambiguous {
		return 0, errors.New("write a number of bytes, or a size such as 512KiB or 1.5MB")
	}
	return int(min(n, math.MaxInt32)), nil
}

func size(name, field string, p *int, usual, most int, help string) Setting {
	return number[int]{usual, 1, most, parseSize, strconv.Itoa}.setting(name, field, p, help)
}

func duration(name, field string, p *time.Duration, usual, least time.Duration, help string) Setting {
	const most = 100 * 365 * 24 * time.Hour
	return number[time.Duration]{usual, least, most, text.ParseDuration, text.FormatDuration}.setting(name, field, p, help)
}
