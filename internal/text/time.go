package text

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

var (
	errTime      = errors.New("write how long ago, such as 2h or 7d, a date such as 2026-01-31, or a time such as 2026-01-31T09:00:00Z")
	errDateOrder = errors.New("the day and the month could be either way round: write the year first, as in 2026-01-31")
	agoMarks     = regexp.MustCompile(`(?i)^-|ago$`)
	beforeZone   = regexp.MustCompile(` ([-+Z])`)
	yearLast     = regexp.MustCompile(`^\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}\b`)
	dateAndRest  = regexp.MustCompile(`^(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})(?:[T ]\s*(.*))?$`)
)

// ParseTime reads a moment as people write it: how long before now (2h, 7d ago),
// a date, or a date and time. Without a zone it is in UTC, as all that Tailrace
// prints is. It never returns the zero time, which callers take for no bound.
func ParseTime(s string, now time.Time) (time.Time, error) {
	s = strings.Join(strings.Fields(s), " ")
	switch ago, err := ParseDuration(agoMarks.ReplaceAllString(s, "")); {
	case err == nil:
		return now.Add(-ago), nil
	case errors.Is(err, errMonths):
		return time.Time{}, err
	}
	if s = strings.ToUpper(s); s == "NOW" {
		return now, nil
	}
	if yearLast.MatchString(s) {
		return time.Time{}, errDateOrder
	}
	if part := dateAndRest.FindStringSubmatch(s); part != nil {
		plain := strings.Join(part[1:4], "-") + "T" + beforeZone.ReplaceAllString(strings.TrimSpace(strings.TrimSuffix(part[4], "UTC")), "$1")
		for _, clock := range []string{"", "15:04", "15:04:05"} {
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
				if t, err := time.Parse("2006-1-2T"+clock+zone, plain); err == nil && t.After(time.Time{}) && t.UTC().Year() <= 9999 {
					return t, nil
				}
			}
		}
	}
	return time.Time{}, errTime
}

// Roughly writes d to the precision that a person wants: 12ms, 1.5s, 5m3s, 2d4h.
func Roughly(d time.Duration) string {
	two := func(large time.Duration, largeName string, small time.Duration, smallName string) string {
		if d%large < small {
			return fmt.Sprintf("%d%s", d/large, largeName)
		}
		return fmt.Sprintf("%d%s%d%s", d/large, largeName, d%large/small, smallName)
	}
	switch {
	case d >= day:
		return two(day, "d", time.Hour, "h")
	case d >= time.Hour:
		return two(time.Hour, "h", time.Minute, "m")
	case d >= time.Minute:
		return two(time.Minute, "m", time.Second, "s")
	case d >= time.Second:
		return d.Truncate(100 * time.Millisecond).String()
	}
	return max(d, 0).Round(time.Millisecond).String()
}
