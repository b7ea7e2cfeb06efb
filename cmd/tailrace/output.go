package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/internal/text"
)

// operation makes cmd run one of admin's operations, and print its result as
// JSON or through render. A result that comes with problems is printed too.
func operation[T any](c *cli, cmd *cobra.Command, do func(context.Context, *admin.Admin, []string) (T, error), render func(screen, T)) *cobra.Command {
	cmd.Flags().BoolVar(&c.json, "json", false, "print JSON")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return runOperation(c, cmd, args, do, render) }
	return cmd
}

func runOperation[T any](c *cli, cmd *cobra.Command, args []string, do func(context.Context, *admin.Admin, []string) (T, error), render func(screen, T)) error {
	return c.withAdmin(cmd.Context(), func(a *admin.Admin) error {
		result, err := do(cmd.Context(), a, args)
		if err != nil && !foundProblems(err) {
			return err
		}
		if !c.json {
			render(screen{cmd.OutOrStdout()}, result)
		} else if err := writeJSON(cmd.OutOrStdout(), result); err != nil {
			return err
		}
		return err
	})
}

// writeJSON also escapes the characters above ASCII that a terminal acts on.
func writeJSON[T any](w io.Writer, value T) error {
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	var safe []byte
	for _, r := range string(encoded) {
		if r == '\n' || strconv.IsGraphic(r) {
			safe = utf8.AppendRune(safe, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	_, err = w.Write(append(safe, '\n'))
	return err
}

// screen prints for a person. Whatever passes through it stays text.
type screen struct{ w io.Writer }

func (s screen) line(format string, args ...any) {
	fmt.Fprintln(s.w, text.Printable(fmt.Sprintf(format, args...)))
}

func (s screen) gap() { fmt.Fprintln(s.w) }

// table aligns rows, under a heading of names between bars if there is one.
func (s screen) table(heading string, rows [][]string) {
	w := tabwriter.NewWriter(s.w, 0, 0, 2, ' ', 0)
	if heading != "" {
		fmt.Fprintln(w, strings.ReplaceAll(heading, "|", "\t"))
	}
	for _, row := range rows {
		for i, cell := range row {
			if row[i] = text.Printable(cell); cell == "" {
				row[i] = "-"
			}
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush()
}

// progressOn reports on long work about once a second, so short work is silent.
func progressOn(w io.Writer) func(done, total int) {
	last := time.Now()
	return func(done, total int) {
		if time.Since(last) >= time.Second {
			last = time.Now()
			fmt.Fprintf(w, "%s of %s (%d%%)\n", number(done), number(total), 100*done/max(total, 1))
		}
	}
}

func number[N int | int64](n N) string { return humanize.Comma(int64(n)) }

// counted is n and a noun whose plural takes an s.
func counted[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return number(n) + " " + noun + "s"
}

func when(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05Z") }

// age is blank for zero, which stands for none.
func age(s admin.Seconds) string {
	if s == 0 {
		return ""
	}
	return s.String()
}

// section prints a table after a blank line, or nothing if it has no rows.
func (s screen) section(heading string, rows [][]string) {
	if len(rows) > 0 {
		s.gap()
		s.table(heading, rows)
	}
}
