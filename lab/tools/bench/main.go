package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	rows        []row
	only        []string
	rounds      int
	budget      time.Duration
	shrink      int
	apache      bool
	partitions  int
	profiles    string
	out         string
	chart       string
	otherOrders string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	if encoded := os.Getenv(jobVariable); encoded != "" {
		return runJob(ctx, encoded)
	}
	o, err := parseFlags(os.Args[1:], os.Stderr)
	if err != nil {
		return err
	}
	r, err := startRig(ctx, o)
	if err != nil {
		return err
	}
	defer r.stop()

	var failures []error
	for _, row := range o.rows {
		result, err := r.measure(ctx, row, os.Stderr)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err == nil {
			fmt.Println(result.markdown())
			err = result.save(o.out)
		}
		// The rows take long, so one that fails does not cost the others.
		if err != nil {
			fmt.Fprintf(os.Stderr, "%s: %v\n", row.name, err)
			failures = append(failures, fmt.Errorf("row %s failed", row.name))
		}
	}
	return errors.Join(append(failures, publish(o.out, o.chart))...)
}

func parseFlags(args []string, help io.Writer) (options, error) {
	var o options
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(help)
	names := flags.String("rows", "drain", "the rows to run, with commas between them, or load (those of the consumer under load), all or none")
	only := flags.String("only", "", "run only these contenders, with commas between them")
	quick := flags.Bool("quick", false, "one round at a tenth of the size, to see that all works")
	kafka := flags.String("kafka", "kfake", "kfake or apache")
	flags.IntVar(&o.rounds, "rounds", 3, "how often each contender runs")
	flags.DurationVar(&o.budget, "budget", 2*time.Minute, "a contender starts no further round that would take it past this time")
	flags.IntVar(&o.shrink, "shrink", 1, "divide every count by this")
	flags.IntVar(&o.partitions, "partitions", 6, "partitions of each topic")
	flags.StringVar(&o.profiles, "profile", "", "write each contender's CPU profile to this `directory`, as ROW-CONTENDER.pprof")
	flags.StringVar(&o.out, "out", "", "keep each row's result in this `directory`, and gather all that it holds in results.md there")
	flags.StringVar(&o.chart, "chart", "", "draw the results in -out to this SVG `file`")
	flags.StringVar(&o.otherOrders, "other-orders", "", "in the row orders, also run this `program`, another build of cmd/orders")
	flags.Usage = func() {
		flags.PrintDefaults()
		fmt.Fprintln(help, "\nThe rows and their contenders:")
		for _, r := range allRows() {
			fmt.Fprintf(help, "  %-17s %s\n", r.name, strings.Join(r.contenderNames(), ", "))
		}
	}
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if *quick {
		o.rounds, o.shrink = 1, o.shrink*10
	}
	o.only, o.apache = splitList(*only), strings.EqualFold(*kafka, "apache")
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("%q is not a flag: name rows as -rows drain,consume", flags.Arg(0))
	case !o.apache && !strings.EqualFold(*kafka, "kfake"):
		return o, fmt.Errorf("-kafka is %q: use kfake or apache", *kafka)
	case min(o.rounds, o.shrink, o.partitions) < 1:
		return o, errors.New("-rounds, -shrink and -partitions must be at least 1")
	case o.chart != "" && o.out == "":
		return o, errors.New("-chart draws the results in a directory: name one with -out")
	}
	var err error
	o.rows, err = chooseRows(splitList(*names), o.only)
	return o, err
}

func splitList(list string) []string {
	return strings.FieldsFunc(strings.ToLower(list), func(r rune) bool { return r == ',' || r == ' ' })
}

func chooseRows(names, only []string) (chosen []row, err error) {
	all := allRows()
	for _, name := range names {
		switch i := slices.IndexFunc(all, func(r row) bool { return r.name == name }); {
		case i >= 0:
			chosen = append(chosen, all[i])
		case name == "all":
			chosen = append(chosen, all...)
		case name == "load":
			chosen = append(chosen, loadRows()...)
		case name != "none":
			return nil, fmt.Errorf("there is no row %q: -h lists them", name)
		}
	}
	for _, name := range only {
		if !slices.ContainsFunc(chosen, func(r row) bool { return slices.Contains(r.contenderNames(), name) }) {
			return nil, fmt.Errorf("the chosen rows have no contender %q: -h lists them", name)
		}
	}
	return chosen, nil
}
