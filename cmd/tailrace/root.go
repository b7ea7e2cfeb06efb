package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

// version is set by a release, with -ldflags "-X main.version=v1.2.3".
var version string

// The exit codes, which scripts rely on.
const (
	exitFailure  = 1
	exitUsage    = 2
	exitNotFound = 3
	exitProblems = 4
	exitDeclined = 5
)

const overview = `Migrate, forward, inspect and repair a Tailrace outbox and inbox.

When something has not happened, start with "tailrace status", then "tailrace trace ID".
Each setting is a flag and a TAILRACE_ variable alike: see "tailrace help settings".

Exit codes: 0 done, 1 failed, 2 bad usage or setting, 3 no such id or name,
4 doctor or verify found problems, 5 not confirmed.`

// cli is what the commands share.
type cli struct {
	given   config.Config // the flags and variables, without defaults
	cfg     config.Config // resolved before any command runs
	started bool          // cobra has accepted the command line, and the settings are sound
	json    bool
}

// run executes one command line, and returns the exit code.
func run(ctx context.Context, args []string, in io.Reader, out, errOut io.Writer) int {
	c := &cli{}
	root := c.rootCommand()
	root.SetArgs(args)
	root.SetIn(in)
	root.SetOut(out)
	root.SetErr(errOut)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if errors.Is(err, admin.ErrDeclined) {
		err = fmt.Errorf("%w: answer y, or add --yes", err)
	}
	fmt.Fprintln(errOut, "tailrace:", text.PrintableLines(strings.ReplaceAll(err.Error(), "\n\t", "\n  ")))
	switch {
	case !c.started, errors.As(err, new(usage)), errors.Is(err, admin.ErrInvalid):
		fmt.Fprintf(errOut, "See \"%s --help\".\n", cmd.CommandPath())
		return exitUsage
	case errors.Is(err, admin.ErrNotFound):
		return exitNotFound
	case errors.Is(err, admin.ErrDeclined):
		return exitDeclined
	case foundProblems(err):
		return exitProblems
	}
	return exitFailure
}

// usage is an error that the command line or a setting is to blame for.
type usage struct{ error }

// problems is the error of a check that ran to its end, and found some.
type problems string

func (p problems) Error() string { return string(p) }

func foundProblems(err error) bool { return errors.As(err, new(problems)) }

func (c *cli) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "tailrace",
		Long:          overview,
		Version:       builtVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Look:", c.statusCommand(), c.handlerCommand(), c.traceCommand(), c.mapCommand(), c.listCommand(), c.showCommand(), c.scheduledCommand(), c.sagasCommand(), c.doctorCommand(), c.verifyCommand(), c.auditCommand())
	group("Repair:", c.replayCommand(), c.discardCommand(), c.resendCommand(), c.eraseCommand(),
		c.pauseCommand(), c.resumeCommand(), c.endSagaCommand(), c.seekCommand(), c.rebuildCommand(), c.acceptGapsCommand(), c.repartitionCommand())
	group("Run:", c.migrateCommand(), c.grantsCommand(), c.adoptCommand(), c.forwardCommand(), c.dashboardCommand(), c.cleanupCommand(), c.debeziumCommand())
	c.addSettings(root)
	return root
}

func builtVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" && info.Main.Version != "" {
		return info.Main.Version
	}
	if version == "" {
		return "(devel)"
	}
	return version
}

// withDatabase runs fn with a pool that ends with it.
func (c *cli) withDatabase(fn func(*sql.DB) error) error {
	db, err := app.Open(c.cfg)
	if err != nil {
		return usage{err} // it connects to nothing
	}
	defer db.Close()
	return fn(db)
}

// withConnection is withDatabase for a command that does not wait out an outage.
func (c *cli) withConnection(ctx context.Context, fn func(*sql.DB) error) error {
	return c.withDatabase(func(db *sql.DB) error {
		ctx, cancel := context.WithTimeout(ctx, store.Timeout)
		defer cancel()
		if err := db.PingContext(ctx); err != nil {
			return fmt.Errorf("connect to PostgreSQL: %w: check that it runs, and TAILRACE_DATABASE_URL", err)
		}
		return fn(db)
	})
}

// withAdmin runs fn with the operations, which ask Kafka if the settings name it.
func (c *cli) withAdmin(ctx context.Context, fn func(*admin.Admin) error) error {
	return c.withConnection(ctx, func(db *sql.DB) error {
		a, err := admin.New(db, c.cfg)
		if err != nil {
			return usage{err} // it only checks the settings
		}
		return c.withQueues(a, func() error { return fn(a) })
	})
}
