package main

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/internal/wait"
	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestTheBuiltService(t *testing.T) {
	// With the test's own flags, the build finds its packages in the cache.
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	binary := filepath.Join(t.TempDir(), "orders")
	output, err := exec.Command("go", "build", "-race="+strconv.FormatBool(race), "-o", binary, ".").CombinedOutput()
	require.NoError(t, err, "%s", output)

	t.Run("killed under load, it settles every order and takes stock once", func(t *testing.T) {
		t.Parallel()
		const clients = 4
		s := newService(t, binary, testenv.Kafka(t))
		process := s.start()
		enough, stopLoad := context.WithCancel(t.Context())
		defer stopLoad()
		var load errgroup.Group
		placed := make([]int, clients)
		for c := range clients {
			load.Go(func() error {
				for ; enough.Err() == nil; placed[c]++ {
					// A client that gets no answer cannot know whether its order was taken.
					for s.order(fmt.Sprint(c, "-", placed[c])) != nil {
						if !wait.Sleep(t.Context(), 20*time.Millisecond) {
							return t.Context().Err()
						}
					}
					for s.backlogged() && wait.Sleep(enough, 50*time.Millisecond) {
					}
				}
				return nil
			})
		}
		// Each kill comes while the handlers are at work on orders.
		for range 2 {
			settled := s.number(settledOrders)
			testenv.Eventually(t, "orders to be settled, with more pending", func() bool {
				return s.number(settledOrders) >= settled+10 && s.number(unsettledOrders) > 0
			})
			process.Kill()
			process = s.start()
		}
		stopLoad()
		require.NoError(t, load.Wait())

		total := 0
		for _, n := range placed {
			total += n
		}
		s.requireSettled(total)
		process.Signal(syscall.SIGTERM)
		require.NoError(t, process.Wait(t.Context()))
	})

	t.Run("a broker that is down fails no order", func(t *testing.T) {
		t.Parallel()
		kafka, proxy := testenv.ProxiedKafka(t)
		proxy.Refuse()
		s := newService(t, binary, kafka)
		s.start()
		for i := range 20 {
			require.NoError(t, s.order(strconv.Itoa(i)))
		}
		require.Equal(t, 20, s.number(`SELECT count(*) FROM tailrace.events WHERE status = 'INIT'`))

		proxy.Heal()
		s.requireSettled(20)
	})

	t.Run("a bad setting stops it by name", func(t *testing.T) {
		t.Parallel()
		cmd := exec.Command(binary)
		cmd.Env = []string{"ORDERS_ADDR=127.0.0.1:0"}
		output, err := cmd.CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(output), "TAILRACE_DATABASE_URL")
	})
}

const (
	settledOrders   = `SELECT count(*) FROM orders WHERE status = 'SETTLED'`
	unsettledOrders = `SELECT count(*) FROM orders WHERE status <> 'SETTLED'`
)

type service struct {
	t       *testing.T
	db      *sql.DB
	address string
	process servers.ProcessConfig
}

func newService(t *testing.T, binary string, kafka *testenv.Broker) service {
	port, err := servers.FreePort()
	require.NoError(t, err)
	databaseURL, address := testenv.DatabaseURL(t), net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
	env := []string{
		"TAILRACE_DATABASE_URL=" + databaseURL, "TAILRACE_KAFKA_BROKERS=" + strings.Join(kafka.Addrs, ","), "ORDERS_ADDR=" + address,
		"TAILRACE_FORWARDER_LEASE_TTL=2s", "TAILRACE_HANDLER_TIMEOUT=10s",
	}
	if kafka.Fake != nil {
		env = append(env, "TAILRACE_KAFKA_SESSION_TIMEOUT=3s")
	}
	return service{t, testenv.Open(t, databaseURL), address, servers.ProcessConfig{Path: binary, Env: env, Log: filepath.Join(t.TempDir(), "log")}}
}

var client = http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func (s service) start() *servers.Process {
	process, err := servers.StartProcess(s.process)
	require.NoError(s.t, err)
	s.t.Cleanup(func() {
		if process.Running() && s.t.Failed() {
			s.t.Log(process.LogTail())
		}
		process.Kill()
	})
	require.NoError(s.t, process.WaitReady(s.t.Context(), func(context.Context) error {
		return s.request(http.MethodGet, "/products/P-001", "", http.StatusOK)
	}))
	return process
}

func (s service) order(key string) error {
	return s.request(http.MethodPost, "/orders", key, http.StatusCreated)
}

func (s service) request(method, path, key string, want int) error {
	request, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.address+path, strings.NewReader(`{"productId":"P-001","quantity":2}`))
	if err != nil {
		return err
	}
	request.Header.Set("Idempotency-Key", key)
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != want {
		return fmt.Errorf("%s %s answered %s", method, path, response.Status)
	}
	return nil
}

func (s service) number(query string) int { return testenv.Value[int](s.t, s.db, query) }

// backlogged holds the load to what the machine can work off.
func (s service) backlogged() bool {
	var pending int
	return s.db.QueryRow(unsettledOrders).Scan(&pending) != nil || pending >= 60
}

func (s service) requireSettled(orders int) {
	// Each wait is for progress, so a slow machine has time for any backlog.
	for left := s.number(unsettledOrders); left > 0; left = s.number(unsettledOrders) {
		testenv.Eventually(s.t, fmt.Sprint(left, " orders to be settled"), func() bool { return s.number(unsettledOrders) < left })
	}
	require.Equal(s.t, orders, s.number(settledOrders))
	require.Equal(s.t, 1_000_000-2*orders, s.number(`SELECT stock FROM products WHERE id = 'P-001'`))
	require.Equal(s.t, orders, s.number(`SELECT count(*) FROM shipments`))
	require.Equal(s.t, 8*orders, s.number(`SELECT count(*) FROM tailrace.events`), "eight events an order")
	require.Zero(s.t, s.number(`SELECT count(*) FROM tailrace.sagas WHERE closed_at IS NULL`))
}
