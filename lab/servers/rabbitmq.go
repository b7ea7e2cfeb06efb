package servers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// debianRabbitMQ holds the real programs. Those on Debian's PATH are wrappers
// that switch to the system's user and data.
const debianRabbitMQ = "/usr/lib/rabbitmq/bin"

// RabbitMQConfig describes a private RabbitMQ.
type RabbitMQConfig struct {
	// Settings are lines of rabbitmq.conf, such as "max_message_size".
	Settings map[string]string
}

// RabbitMQ is a private node, with an Erlang port mapper of its own. Both listen
// on the loopback address only.
type RabbitMQ struct {
	bin, dir, addr string
	env            []string
	epmd, node     *Process
}

// StartRabbitMQ starts an empty node and returns once it takes connections.
func StartRabbitMQ(ctx context.Context, cfg RabbitMQConfig) (*RabbitMQ, error) {
	bin, err := rabbitMQBin()
	if err != nil {
		return nil, err
	}
	dir, err := UnprivilegedDir("rabbitmq")
	if err != nil {
		return nil, err
	}
	r := &RabbitMQ{bin: bin, dir: dir}
	if err := r.start(ctx, cfg); err != nil {
		r.Stop()
		return nil, err
	}
	return r, nil
}

// rabbitMQBin prefers the RabbitMQ on the PATH, so that another version can be tested.
func rabbitMQBin() (string, error) {
	server, err := exec.LookPath("rabbitmq-server")
	if bin := filepath.Dir(server); err == nil && bin != "/usr/sbin" && bin != "/sbin" {
		return bin, nil
	}
	if !exists(debianRabbitMQ) {
		return "", errors.New("RabbitMQ is not installed: run `scripts/need rabbitmq`, or put its sbin on the PATH")
	}
	return debianRabbitMQ, nil
}

func (r *RabbitMQ) start(ctx context.Context, cfg RabbitMQConfig) (err error) {
	var amqpPort, erlangPort, epmdPort int
	for _, port := range []*int{&amqpPort, &erlangPort, &epmdPort} {
		if *port, err = FreePort(); err != nil {
			return err
		}
	}
	r.addr = hostPort(amqpPort)
	settings := map[string]string{"listeners.tcp.1": r.addr}
	maps.Copy(settings, cfg.Settings)
	var conf strings.Builder
	for name, value := range settings {
		fmt.Fprintf(&conf, "%s = %s\n", name, value)
	}
	if err := os.WriteFile(r.path("rabbitmq.conf"), []byte(conf.String()), 0o644); err != nil {
		return err
	}
	r.env = []string{
		"HOME=" + r.dir, // for the Erlang cookie
		"LC_ALL=C.UTF-8",
		"ERL_EPMD_PORT=" + strconv.Itoa(epmdPort),
		"ERL_EPMD_ADDRESS=" + loopback,
		// This reaches every Erlang VM that the node or rabbitmqctl starts. Each
		// would listen on all interfaces, and start a port mapper that outlives it.
		"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
		"ERL_CRASH_DUMP_SECONDS=0",
		"RABBITMQ_NODENAME=tailrace@localhost",
		"RABBITMQ_DIST_PORT=" + strconv.Itoa(erlangPort),
		"RABBITMQ_CONFIG_FILE=" + r.path("rabbitmq.conf"),
		"RABBITMQ_CONF_ENV_FILE=" + r.path("rabbitmq-env.conf"),
		"RABBITMQ_ADVANCED_CONFIG_FILE=" + r.path("advanced.config"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + r.path("enabled_plugins"),
		"RABBITMQ_MNESIA_BASE=" + r.path("data"),
		"RABBITMQ_LOG_BASE=" + r.dir,
		"RABBITMQ_LOGS=-",
		"RABBITMQ_SCHEDULER_BIND_TYPE=u", // the machine's cores are shared
		// With this the script becomes the VM, which then dies with this process.
		"RABBITMQ_ALLOW_INPUT=true",
	}
	if r.epmd, err = StartProcess(r.program("epmd", "epmd.log")); err != nil {
		return err
	}
	if err := r.epmd.WaitReady(ctx, func(ctx context.Context) error { return probeTCP(ctx, hostPort(epmdPort)) }); err != nil {
		return err
	}
	return r.Start(ctx)
}

func (r *RabbitMQ) path(name string) string { return filepath.Join(r.dir, name) }

func (r *RabbitMQ) program(path, log string, args ...string) ProcessConfig {
	return ProcessConfig{Path: path, Args: args, Env: r.env, Dir: r.dir, Log: r.path(log), Unprivileged: true}
}

// Addr returns the host and port for AMQP.
func (r *RabbitMQ) Addr() string { return r.addr }

// URL returns the URL of the default user and virtual host.
func (r *RabbitMQ) URL() string { return "amqp://guest:guest@" + r.addr + "/" }

// Kill ends the node as a crash would. Its files stay.
func (r *RabbitMQ) Kill() { r.node.Kill() }

// Start starts the node again after [RabbitMQ.Kill], and waits for it.
func (r *RabbitMQ) Start(ctx context.Context) (err error) {
	if r.node, err = StartProcess(r.program(filepath.Join(r.bin, "rabbitmq-server"), "rabbitmq.log", "-noinput")); err != nil {
		return err
	}
	// The listener is the last thing that a node starts.
	return r.node.WaitReady(ctx, func(ctx context.Context) error { return probeTCP(ctx, r.addr) })
}

// Control runs rabbitmqctl on the node.
func (r *RabbitMQ) Control(ctx context.Context, args ...string) error {
	return run(ctx, r.program(filepath.Join(r.bin, "rabbitmqctl"), "rabbitmqctl.log", args...))
}

// Stop ends the node and deletes its files. It may be called more than once.
func (r *RabbitMQ) Stop() {
	for _, p := range []*Process{r.node, r.epmd} {
		if p != nil {
			p.Kill()
		}
	}
	_ = os.RemoveAll(r.dir)
}
