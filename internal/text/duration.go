package text

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

var (
	errDuration  = errors.New("write a number with a unit, such as 250ms, 30s, 5m, 2h or 7d")
	errMonths    = errors.New("an M could be minutes or months: write minutes as 5m, and months in days, as 30d")
	capitalM     = regexp.MustCompile(`^[\d.]+ ?M([^A-Za-z]|$)`)
	durationPart = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*([a-zµ]+)\s*`)
	units        = map[string]time.Duration{
		"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond,
		"ms": time.Millisecond, "msec": time.Millisecond, "millisecond": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": day, "day": day, "w": 7 * day, "week": 7 * day,
	}
)

// ParseDuration reads a length of time as people write it: 90s, 1h 30m, 7D,
// 2 weeks. A bare number is refused, since its unit would be a guess, and so is
// 1M, which as a retention would keep a minute where a month was meant.
func ParseDuration(s string) (time.Duration, error) {
	s = strings.Join(strings.Fields(s), " ")
	if capitalM.MatchString(s) {
		return 0, errMonths
	}
	var total time.Duration
	for rest := strings.ToLower(s); ; {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil {
			return 0, errDuration
		}
		unit, known := units[part[2]]
		if !known && len(part[2]) > 2 {
			unit, known = units[strings.TrimSuffix(part[2], "s")]
		}
		// The standard library does the arithmetic, but its largest unit is the hour.
		size := min(unit, time.Hour)
		d, err := time.ParseDuration(part[1] + strings.TrimPrefix(FormatDuration(size), "1"))
		if !known || err != nil || int64(d) > int64(math.MaxInt64-total)/int64(unit/size) {
			return 0, errDuration
		}
		total += time.Duration(int64(d) * int64(unit/size))
		if rest = rest[len(part[0]):]; rest == "" {
			return total, nil
		}
	}
}

// ParsePositiveDuration is [ParseDuration] where zero would pass for unset.
func ParsePositiveDuration(s string) (time.Duration, error) {
	d, err := ParseDuration(s)
	if err == nil && d == 0 {
		return 0, errors.New("give more than zero, or leave it out")
	}
	return d, err
}

// FormatDuration writes d in one unit where it can: 7d, 5m, 1.5s.
func FormatDuration(d time.Duration) string {
	for _, name := range []string{"d", "h", "m"} {
		if unit := units[name]; d != 0 && d%unit == 0 {
			return strconv.FormatInt(int64(d/unit), 10) + name
		}
	}
	return d.String()
}
