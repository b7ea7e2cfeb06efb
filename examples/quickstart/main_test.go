package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_QUICKSTART") == "" {
		testenv.Main(m)
	} else {
		main()
	}
}

func TestEachRunSignsUpOneUserAndCreditsThemOnce(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	databaseURL, kafka := testenv.DatabaseURL(t), testenv.FakeKafka(t)
	db := testenv.Open(t, databaseURL)

	for _, credits := range []string{"{10}", "{10,10}"} {
		process, err := servers.StartProcess(servers.ProcessConfig{Path: self, Log: filepath.Join(t.TempDir(), "log"), Env: []string{
			"RUN_AS_QUICKSTART=1", "TAILRACE_DATABASE_URL=" + databaseURL, "TAILRACE_KAFKA_BROKERS=" + strings.Join(kafka.Addrs, ","),
		}})
		require.NoError(t, err)
		t.Cleanup(process.Kill)
		testenv.Eventually(t, "the credits to be "+credits, func() bool {
			require.True(t, process.Running(), process.LogTail())
			var got string
			return db.QueryRow(`SELECT array_agg(credit) FROM users`).Scan(&got) == nil && got == credits
		})
		process.Signal(syscall.SIGINT)
		require.NoError(t, process.Wait(t.Context()))
	}
}
