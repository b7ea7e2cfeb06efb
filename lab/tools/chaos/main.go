package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
)

type options struct {
	seed                 uint64
	events, faults, rate int
	source               config.Source
	sabotage             string
	only                 []string // the names of changes
	stallTimeout         time.Duration
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := dispatch(ctx, os.Args[1:])
	stop()
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return
	}
	fmt.Fprintln(os.Stderr, "FAIL:", err)
	if errors.Is(err, app.ErrShutdownTimeout) {
		os.Exit(exitOverdue)
	}
	os.Exit(1)
}

func dispatch(ctx context.Context, args []string) error {
	if len(args) == 2 && args[0] == serviceCommand {
		return serve(ctx, args[1])
	}
	o, err := parseOptions(args, os.Stderr)
	if err != nil {
		return err
	}
	return run(ctx, o, os.Stdout)
}

func parseOptions(args []string, usage io.Writer) (o options, err error) {
	known := strings.Join(slices.Sorted(maps.Keys(sabotages)), ", ")
	flags := flag.NewFlagSet("chaos", flag.ContinueOnError)
	flags.SetOutput(usage)
	flags.Uint64Var(&o.seed, "seed", 1, "fixes the kinds, order and lengths of the faults")
	flags.IntVar(&o.events, "events", 10_000, "go on until at least this many events are committed")
	flags.IntVar(&o.faults, "faults", 12, "go on until at least this many faults are injected")
	flags.IntVar(&o.rate, "rate", 1000, "events that the writers offer each second")
	flags.DurationVar(&o.stallTimeout, "stall-timeout", defaultStallTimeout, "how long the system may make no progress with no fault")
	source := flags.String("source", string(config.SourcePolling), "polling or cdc")
	flags.StringVar(&o.sabotage, "sabotage", "", "put in a known mistake, and pass only if the checker catches it: "+known)
	only := flags.String("only", "", "inject only these faults, in turn: "+strings.Join(changeNames(), ", "))
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	tidy := func(s string) string { return strings.ToLower(strings.TrimSpace(s)) }
	o.source, o.sabotage, o.only = config.Source(tidy(*source)), tidy(o.sabotage), strings.Fields(strings.ReplaceAll(tidy(*only), ",", " "))
	switch _, isKnown := sabotages[o.sabotage]; {
	case flags.NArg() > 0:
		return o, fmt.Errorf("%q is not a flag: -help lists them", flags.Arg(0))
	case o.source != config.SourcePolling && o.source != config.SourceCDC:
		return o, fmt.Errorf("-source is %q: use polling or cdc", *source)
	case o.sabotage != "" && !isKnown:
		return o, fmt.Errorf("-sabotage is %q: use one of %s", o.sabotage, known)
	case slices.ContainsFunc(o.only, func(name string) bool { return changes[name] == nil }):
		return o, fmt.Errorf("-only is %q: choose among %s", *only, strings.Join(changeNames(), ", "))
	case o.events < 1 || o.faults < 1 || o.rate < 1 || o.stallTimeout <= 0:
		return o, errors.New("-events, -faults, -rate and -stall-timeout must be above zero")
	}
	return o, nil
}
