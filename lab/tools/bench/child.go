package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/servers"
)

// jobVariable makes this program a child, which does the job that it holds.
const jobVariable = "TAILRACE_BENCH_JOB"

// job is the work of a child process. The child marks itself ready, begins on
// SIGUSR1, marks itself done if its work has an end, and exits on SIGTERM.
type job struct {
	Program  string
	Workload workload
	Service  service

	DatabaseURL string
	Brokers     []string
	RabbitMQ    string
	Source      config.Source

	Dir     string // for the marks
	Profile string
}

// programs are what a child can run.
var programs = map[string]func(context.Context, job) error{
	"kfake":           serveFakeKafka(),
	"kfake-stamping":  serveFakeKafka(stampArrivals),
	"kfake-distant":   serveDistantFakeKafka,
	"forward":         forwardWithTailrace,
	"forward-limit":   forwardWithNoBookkeeping,
	"forward-stock":   forwardWithStockParts,
	"transact":        transactWithTailrace,
	"transact-sql":    transactWithFunction,
	"transact-bare":   transactWithBareInsert,
	"consume-single":  consumeWith(oneByOne),
	"consume-keys":    consumeWith(keysAtOnce),
	"consume-shared":  consumeWith(sharedTransaction),
	"consume-batches": consumeWith(inBatches),
	"consume-pgx":     consumeOnPgx,
	"consume-by-hand": consumeByHand,
	"river":           workWithRiver(0),
	"river-tuned":     workWithRiver(20 * time.Millisecond),
	"service":         runService,
}

// config is Tailrace's defaults, with the job's servers.
func (j job) config() config.Config {
	return config.Config{
		DatabaseURL: j.DatabaseURL, Source: j.Source,
		Kafka: config.Kafka{Brokers: j.Brokers}, RabbitMQ: config.RabbitMQ{URL: j.RabbitMQ},
	}
}

// mark tells the parent something. The rename keeps it from reading half.
func (j job) mark(name, text string) error {
	path := filepath.Join(j.Dir, name)
	if err := os.WriteFile(path+".new", []byte(text), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func runJob(ctx context.Context, encoded string) error {
	var j job
	if err := json.Unmarshal([]byte(encoded), &j); err != nil {
		return err
	}
	begin := make(chan os.Signal, 1)
	signal.Notify(begin, syscall.SIGUSR1)
	if err := j.mark("ready", ""); err != nil {
		return err
	}
	select {
	case <-begin:
	case <-ctx.Done():
		return nil
	}
	if j.Profile != "" {
		file, err := os.Create(j.Profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	if err := programs[j.Program](ctx, j); err != nil {
		return err
	}
	err := j.mark("done", "")
	<-ctx.Done() // the parent has yet to read this process's usage
	return err
}

// child is the parent's view of a job.
type child struct {
	*servers.Process
	dir string
	// begin lets the work start, and end stops it.
	begin, end func()
}

// startContender starts a program on the trial's servers, and returns when it is ready to begin.
func (t *trial) startContender(ctx context.Context, program string, w workload) (*child, error) {
	return t.startChild(ctx, job{
		Program: program, Workload: w, Profile: t.profile,
		DatabaseURL: t.cfg.DatabaseURL, Brokers: t.cfg.Kafka.Brokers, RabbitMQ: t.cfg.RabbitMQ.URL, Source: t.cfg.Source,
	})
}

func (t *trial) startChild(ctx context.Context, j job) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if j.Dir, err = os.MkdirTemp(t.dir, j.Program); err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(j)
	if err != nil {
		return nil, err
	}
	process, err := servers.StartProcess(servers.ProcessConfig{
		Path: self, Env: []string{jobVariable + "=" + string(encoded)}, Log: filepath.Join(j.Dir, "log"), StopSignal: syscall.SIGTERM,
	})
	if err != nil {
		return nil, err
	}
	t.cleanup(process.Stop)
	c := &child{Process: process, dir: j.Dir, begin: func() { process.Signal(syscall.SIGUSR1) }, end: process.Stop}
	if _, err := await(ctx, process, c.marked("ready")); err != nil {
		return nil, fmt.Errorf("start %s: %w", j.Program, err)
	}
	return c, nil
}

func (c *child) marked(name string) condition {
	return func(context.Context) (bool, error) {
		_, err := os.Stat(filepath.Join(c.dir, name))
		if errors.Is(err, os.ErrNotExist) {
			return false, nil
		}
		return err == nil, err
	}
}

// timed lets the child begin, and measures it until the conditions hold.
func (t *trial) timed(ctx context.Context, c *child, events int, finished ...condition) (sample, error) {
	watch := t.startWatch(c.Process)
	c.begin()
	return watch.until(ctx, events, finished...)
}
