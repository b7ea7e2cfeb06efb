package admin

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tailrace-go/tailrace/internal/text"
)

// Level is how bad a [Problem] is. The levels are the severities of the alerts.
type Level string

// The levels.
const (
	LevelOK       Level = "ok"
	LevelWarning  Level = "warning"
	LevelCritical Level = "critical"
)

// Verdict is whether work is being done. Its level and headline are those of its first problem.
type Verdict struct {
	Level    Level  `json:"level"`
	Headline string `json:"headline"`
	// Problems has the critical ones first, and a cause before its effects.
	Problems []Problem `json:"problems"`
}

// Problem is one thing that is wrong, with all the topics or handlers that have it.
type Problem struct {
	// Kind names it for programs, as in dead_letters.
	Kind  string `json:"kind"`
	Level Level  `json:"level"`
	What  string `json:"what"`
	// Since is zero if it is not known.
	Since    time.Time `json:"since,omitzero"`
	Details  []string  `json:"details,omitempty"`
	Topics   []string  `json:"topics,omitempty"`
	Handlers []string  `json:"handlers,omitempty"`
	Safe     string    `json:"safe"`
	Fix      string    `json:"fix"`
	// Command and Page, a link relative to the dashboard, are the next step, where there is one.
	Command string `json:"command,omitempty"`
	Page    string `json:"page,omitempty"`
	// Alerts are those that fire if it lasts: its own, and those of its effects.
	Alerts []string `json:"alerts,omitempty"`
}

// condition is one way for work not to be done. To add one, add it to [conditions], and
// a case to the test in package metrics that holds the conditions and the alerts together.
type condition struct {
	kind  string
	level Level
	alert string // of deploy/prometheus, if it has one
	find  func(*Status) []symptom
	what  func(tally) string
	safe  string
	fix   string
	// In command and page, NAME stands for the topic or handler. A page that needs
	// it is left out where there are several.
	command, page string
	// explains lists later conditions that this one causes, for the same topic or handler
	// or, if it names none, for all. They then make no problem of their own.
	explains []string
}

// symptom is a condition's finding in one topic or handler, or in neither.
type symptom struct {
	topic, handler string
	count          int64
	since          time.Time
	detail         string
}

// tally sums up a condition's symptoms.
type tally struct {
	// subject is "handler stock" or "3 topics".
	subject string
	plural  bool
	count   int64
}

// verb chooses the form that agrees with the subject.
func (t tally) verb(singular, plural string) string {
	if t.plural {
		return t.subject + " " + plural
	}
	return t.subject + " " + singular
}

// counted is a number and the form of the words that agrees with it.
func counted(n int64, singular, plural string) string {
	if n == 1 {
		return "1 " + singular
	}
	return humanize.Comma(n) + " " + plural
}

const maxDetails = 5

// Judge returns the verdict on s, which [Admin.Status] has put in s.Verdict.
func (s Status) Judge() Verdict {
	problems := []Problem{}
	var causes []condition // of the problems
	for _, c := range conditions {
		var own []symptom
		for _, found := range c.find(&s) {
			explained := false
			for i := range problems {
				if p := &problems[i]; slices.Contains(causes[i].explains, c.kind) && p.covers(found) {
					p.Alerts, explained = appendNew(p.Alerts, c.alert), true
				}
			}
			if !explained {
				own = append(own, found)
			}
		}
		if len(own) > 0 {
			problems, causes = append(problems, c.problem(own)), append(causes, c)
		}
	}
	if len(problems) == 0 {
		return Verdict{LevelOK, s.healthyHeadline(), problems}
	}
	slices.SortStableFunc(problems, func(a, b Problem) int { return cmp.Compare(a.Level, b.Level) }) // critical sorts before warning
	return Verdict{problems[0].Level, problems[0].What, problems}
}

func (s Status) healthyHeadline() string {
	isBusy := func(h HandlerStatus) bool { return h.Rate > 0 || h.lag()+h.Parked+h.Held > 0 }
	if s.Rate > 0 || s.Unsent > 0 || slices.ContainsFunc(s.Handlers, isBusy) {
		return "Events are flowing"
	}
	return "Up to date: nothing is waiting"
}

// Unreadable is the verdict where [Admin.Status] has failed with err.
func Unreadable(err error) Verdict {
	p := Problem{
		Kind: "database_down", Level: LevelCritical, What: "The database cannot be read", Details: []string{gist(err.Error())},
		Safe: "What was committed is safe. Forwarders and handlers wait for the database, and go on by themselves.",
		Fix:  "Check that PostgreSQL runs and can be reached from here.", Alerts: []string{"TailraceDatabaseUnreachable"},
	}
	return Verdict{p.Level, p.What, []Problem{p}}
}

func (p *Problem) covers(s symptom) bool {
	return len(p.Topics)+len(p.Handlers) == 0 || slices.Contains(p.Topics, s.topic) || slices.Contains(p.Handlers, s.handler)
}

func (c condition) problem(symptoms []symptom) Problem {
	p := Problem{Kind: c.kind, Level: c.level, Safe: c.safe, Fix: c.fix, Command: c.command, Alerts: appendNew(nil, c.alert)}
	var sum tally
	for _, s := range symptoms {
		p.Topics, p.Handlers, p.Details = appendNew(p.Topics, s.topic), appendNew(p.Handlers, s.handler), appendNew(p.Details, s.detail)
		p.Since, sum.count = earliest(p.Since, s.since), sum.count+s.count
	}
	if extra := len(p.Details) - maxDetails; extra > 1 {
		p.Details = append(p.Details[:maxDetails], fmt.Sprintf("And %d more.", extra))
	}
	noun, names := "handler", p.Handlers
	if len(names) == 0 {
		noun, names = "topic", p.Topics
	}
	if sum.subject, sum.plural = fmt.Sprintf("%d %ss", len(names), noun), len(names) != 1; !sum.plural {
		sum.subject = noun + " " + names[0]
		p.Command, p.Page = strings.Replace(c.command, "NAME", text.ShellWord(names[0]), 1), strings.Replace(c.page, "NAME", url.QueryEscape(names[0]), 1)
	} else if !strings.Contains(c.page, "NAME") {
		p.Page = c.page
	}
	what := c.what(sum)
	p.What = strings.ToUpper(what[:1]) + what[1:]
	return p
}

// appendNew leaves out a repeat, and an empty string.
func appendNew(list []string, s string) []string {
	if s == "" || slices.Contains(list, s) {
		return list
	}
	return append(list, s)
}

// gist is the start of an error's text, on one line.
func gist(s string) string {
	line, _, _ := strings.Cut(s, "\n")
	return text.Clip(line, 300)
}
