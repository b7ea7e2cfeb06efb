package peer_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/internal/peer"
)

func TestParseReadsAListAsPeopleWriteIt(t *testing.T) {
	peers, err := peer.Parse(" a = HTTPS://token@a:9090/ops/ ,\r\nb=\"postgres://u:p=q@one,two/db?sslmode=disable&schema=Outbox\";c.d=postgresql:///db,")

	require.NoError(t, err)
	require.Equal(t, "[a b c.d]", fmt.Sprint(peers))
	require.Equal(t, []string{"", "outbox", "tailrace"}, []string{peers[0].Schema, peers[1].Schema, peers[2].Schema})
	require.Equal(t, "postgres://u:p=q@one,two/db?sslmode=disable", peers[1].DatabaseURL())
}

func TestParseRefusesWhatCouldSendASecretElsewhereAndQuotesNoneOfIt(t *testing.T) {
	for list, want := range map[string]string{
		"https://secret@a": "name=URL", "a=b:9090": "name=URL", "a=ftp://secret@a": "peer 1", "a=http://sec/ret@a": "percent-encoded",
		"a=http://a,b=http://u:sec#ret@b": "peer 2", "a=http://a,http://secret@b": "name=URL", "a=http://a/x,secret=b:1": "name=URL",
		"a=http://a a=http://b": "name of peer 1", "a=http://secret@": "name=URL", "a=postgres://h/db?schema=sec-ret": "schema",
		strings.Repeat("a=http://a ", 51): "at most 50",
	} {
		_, err := peer.Parse(list)
		require.ErrorContains(t, err, want, list)
		require.NotRegexp(t, "sec.?ret", err.Error())
	}
}

func FuzzParseGivesOnlyNamedPeers(f *testing.F) {
	f.Add("a=http://t@a:1, b='postgres://h/db?schema=s'")
	f.Add("a=://,=http://\xff")
	f.Fuzz(func(t *testing.T, list string) {
		peers, err := peer.Parse(list)
		require.True(t, err == nil || peers == nil)
		for _, p := range peers {
			require.NotEmpty(t, p.Name)
			require.Equal(t, p.Name, fmt.Sprintf("%#v", p))
		}
	})
}
