package servers_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestServerDiesWithItsParentAndItsFilesGoLater(t *testing.T) {
	const beParent = "TAILRACE_TEST_BE_PARENT"
	if os.Getenv(beParent) != "" {
		pg := testenv.Postgres(t, nil)
		fmt.Println(pg.Addr(), pg.Dir())
		require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
	}

	// Apart from other processes, which would remove the orphan's files too soon.
	tmp, err := servers.UnprivilegedDir("orphans")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(tmp) })
	t.Setenv("TMPDIR", tmp)
	inUse, err := servers.TempDir("live")
	require.NoError(t, err)

	parent, err := servers.StartProcess(servers.ProcessConfig{
		Path: os.Args[0],
		Args: []string{"-test.run=^" + t.Name() + "$"},
		Env:  []string{beParent + "=1"},
		Log:  filepath.Join(t.TempDir(), "parent.log"),
	})
	require.NoError(t, err)
	require.ErrorContains(t, parent.Wait(t.Context()), "killed")
	addr, dataDir, _ := strings.Cut(parent.LogTail(), " ")
	require.FileExists(t, filepath.Join(dataDir, "PG_VERSION"))

	testenv.Eventually(t, "the orphaned server to shut down", func() bool {
		_, err := os.Stat(filepath.Join(dataDir, "postmaster.pid"))
		return os.IsNotExist(err)
	})
	_, err = net.Dial("tcp", addr)
	require.ErrorIs(t, err, syscall.ECONNREFUSED)

	_, err = servers.TempDir("next")
	require.NoError(t, err)
	require.NoDirExists(t, filepath.Dir(dataDir))
	require.DirExists(t, inUse)
}
