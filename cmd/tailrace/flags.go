package main

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"time"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/internal/text"
)

var errTwice = errors.New("it takes one value: run the command once for each")

// term is a flag that narrows a choice. It refuses to be empty or given twice: a
// shell variable that is not set must not widen what gets discarded.
type term struct{ value *string }

func (t term) String() string { return *t.value }
func (term) Type() string     { return "string" }

func (t term) Set(s string) error {
	if s == "" {
		return errors.New("give a value, or leave the flag out")
	}
	if *t.value != "" {
		return errTwice
	}
	*t.value = s
	return nil
}

// moment is a flag that takes a time as people write it.
type moment struct{ value *time.Time }

func (moment) String() string { return "" }
func (moment) Type() string   { return "time" }

func (m moment) Set(s string) (err error) {
	if !m.value.IsZero() {
		return errTwice
	}
	*m.value, err = text.ParseTime(s, time.Now())
	return err
}

func periodFlags(cmd *cobra.Command, what string, since, until *time.Time) {
	cmd.Flags().Var(moment{since}, "since", "only what "+what+" from this time on: 2h, 7d, 2026-01-31 (UTC) or RFC 3339")
	cmd.Flags().Var(moment{until}, "until", "only what "+what+" before this time")
}

func filterFlags(cmd *cobra.Command, f *admin.Filter) {
	flags := cmd.Flags()
	flags.Var(term{(*string)(&f.State)}, "state", "failed, dead, parked or held (default: failed and dead)")
	flags.Var(term{&f.Topic}, "topic", "only this topic")
	flags.Var(term{&f.Handler}, "handler", "only this handler's messages")
	flags.Var(term{&f.Key}, "key", "only this aggregate id or message key")
	flags.Var(term{&f.Error}, "error", `only errors with all these words, in any order and letter case; "..." keeps a phrase together`)
	flags.Var(term{&f.Group}, "group", `only this group of errors, from "tailrace list"`)
	periodFlags(cmd, "last failed", &f.Since, &f.Until)
	states := cobra.FixedCompletions([]string{"failed", "dead", "parked", "held"}, cobra.ShellCompDirectiveNoFileComp)
	_ = cmd.RegisterFlagCompletionFunc("state", states) // fails only for a flag that does not exist
}

func historyFlags(cmd *cobra.Command, s *admin.HistoryFilter) {
	cmd.Flags().Var(term{&s.Topic}, "topic", "only this topic")
	cmd.Flags().Var(term{&s.Key}, "key", "only this aggregate id")
	periodFlags(cmd, "was published", &s.Since, &s.Until)
}

func forwardPageFlags(cmd *cobra.Command, p *admin.Page) {
	cmd.Flags().IntVar(&p.Limit, "limit", 20, "most entries on a page, up to 1000")
	cmd.Flags().StringVar(&p.After, "after", "", "go on from where the previous page ended")
}

func pageFlags(cmd *cobra.Command, p *admin.Page) {
	forwardPageFlags(cmd, p)
	cmd.Flags().StringVar(&p.Before, "before", "", "go back to the page before this place")
}

// oneID takes the place of cobra.ExactArgs(1), to say what is wanted.
func oneID(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("%s takes one id, and got %d", cmd.Name(), len(args))
	}
	return nil
}

// auditFlags returns the change that cmd's flags will fill in.
func auditFlags(cmd *cobra.Command) *admin.Change {
	change := &admin.Change{}
	cmd.Flags().StringVar(&change.Reason, "reason", "", "why, for the audit log")
	cmd.Flags().StringVar(&change.Actor, "actor", localUser(), "who, for the audit log")
	return change
}

// changeFlags adds a dry run to auditFlags. The change's Confirm shows the question
// that ask words and waits for a yes, unless there is none or --yes has answered.
func changeFlags(cmd *cobra.Command, ask func(preview admin.Result) (question string)) *admin.Change {
	change := auditFlags(cmd)
	cmd.Flags().BoolVar(&change.DryRun, "dry-run", false, "show what would be changed, and change nothing")
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask for confirmation")
	change.Confirm = func(preview admin.Result) bool {
		if *yes {
			return true
		}
		question := ask(preview)
		return question == "" || confirm(cmd, question)
	}
	return change
}

// localUser names whoever runs this program, for the audit log.
func localUser() string {
	name := fmt.Sprint("uid ", os.Getuid())
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	if host, err := os.Hostname(); err == nil {
		name += "@" + host
	}
	return name
}
