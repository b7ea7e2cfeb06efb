package dashboard

import (
	"cmp"
	"encoding/hex"
	"html/template"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/internal/text"
)

// shownBytes is how much of a payload a page shows.
const shownBytes = 16 << 10

// formats are the templates' functions. None returns HTML, so all text is escaped.
var formats = template.FuncMap{
	"count":     humanize.Comma,
	"number":    func(n int) string { return humanize.Comma(int64(n)) },
	"rate":      formatRate,
	"bytes":     text.Bytes,
	"when":      func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
	"later":     later,
	"gist":      func(s string) string { line, _, _ := strings.Cut(s, "\n"); return text.Clip(line, 300) },
	"words":     func(s admin.State) string { return strings.ReplaceAll(string(s), "_", " ") },
	"title":     func(s string) string { return strings.ToUpper(s[:1]) + s[1:] },
	"hasPrefix": strings.HasPrefix,
	"join":      strings.Join,
	"tone":      tone,
	"payload":   formatPayload,
	"slowest":   slowest,
	"paused":    isPaused,
	"level":     levelTone,
	"at":        atTime,
	"own":       ownProblem,
	"ago":       func(now, t time.Time) string { return text.Roughly(max(now.Sub(t).Round(time.Second), time.Second)) },
}

func formatRate(perSecond float64) string {
	if perSecond >= 10 {
		return humanize.FormatFloat("#,###.", perSecond)
	}
	return humanize.FtoaWithDigits(perSecond, 2)
}

// later tells of t as the time since an event's creation, if that is known.
func later(created, t time.Time) string {
	if created.IsZero() || t.Before(created) {
		return t.UTC().Format(time.DateTime)
	}
	return "+" + text.Roughly(t.Sub(created))
}

// tone is the style sheet's class for a state.
func tone(s admin.State) string {
	switch s {
	case admin.StatePublished, admin.StateApplied:
		return "good"
	case admin.StateFailed, admin.StateDead:
		return "bad"
	case admin.StateUnsent, admin.StateParked, admin.StateHeld:
		return "warn"
	}
	return ""
}

func formatPayload(payload []byte) string {
	if utf8.Valid(payload) && !slices.Contains(payload, 0) {
		return text.Clip(string(payload), shownBytes)
	}
	return text.Clip(hex.Dump(payload[:min(len(payload), shownBytes)]), shownBytes)
}

// slowest returns the topic with the greatest latency, or nil if none has published lately.
func slowest(topics []admin.TopicStatus) *admin.TopicStatus {
	active := slices.DeleteFunc(slices.Clone(topics), func(t admin.TopicStatus) bool { return t.Rate == 0 })
	if len(active) == 0 {
		return nil
	}
	return new(slices.MaxFunc(active, func(a, b admin.TopicStatus) int { return cmp.Compare(a.LatencyP99, b.LatencyP99) }))
}
