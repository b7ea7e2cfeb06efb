package admin_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

const peerToken = "hunter2-hunter2-hunter2"

// service is a rig with a name, and the address of its database.
type service struct {
	*rig
	databaseURL string
}

func newService(t *testing.T, name string) service {
	url := testenv.DatabaseURL(t)
	return service{rigOn(t, url).configure(func(cfg *config.Config) { cfg.Service = name }), url}
}

// listen serves s's admin listener, read-only and under a prefix.
func (s service) listen(t *testing.T) string {
	cfg := s.cfg
	cfg.Admin.Token, cfg.Admin.ReadOnly = peerToken, true
	a, err := app.New(s.db, cfg)
	require.NoError(t, err)
	return servePeer(t, http.StripPrefix("/ops", a.AdminHandler()).ServeHTTP) + "/ops/"
}

func servePeer(t *testing.T, handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return strings.Replace(server.URL, "//", "//"+peerToken+"@", 1)
}

func (r *rig) withPeers(format string, args ...any) {
	r.configure(func(cfg *config.Config) { cfg.Admin.Peers = fmt.Sprintf(format, args...) })
}

func TestOneTraceFollowsCauseAndEffectThroughEveryService(t *testing.T) {
	t.Parallel()
	kafka := testenv.Kafka(t)
	placed, paid, shipped := kafka.Topic(t, 1), kafka.Topic(t, 1), kafka.Topic(t, 1)
	shop, billing, stock := newService(t, "shop"), newService(t, "billing"), newService(t, "stock")
	relay := func(s service, name, from, to, key string) {
		s.withKafka(kafka).serve(func(a *app.App) {
			a.Handle(name, app.On(stepsOn(from), func(ctx context.Context, tx *app.Tx, _ step) error {
				return tx.Publish(ctx, stepsOn(to).New(step{key, 0}))
			}))
		})
	}
	relay(billing, "charge", placed, paid, "payment")
	relay(stock, "ship", paid, shipped, "parcel")
	stock.subscribe("absent", placed)
	shop.broken.Store(true)
	shop.withKafka(kafka).serve(func(a *app.App) { shop.record(a, "close", shipped) })
	shop.publish(placed, "order", 1)
	shop.await("a dead letter", func(s admin.Status) bool { return s.Dead == 1 })
	for _, s := range []service{shop, billing, stock} {
		s.awaitSent()
	}
	// One list serves them all, so each finds itself in it. Here stock is in it twice.
	peers := fmt.Sprintf("shop=%s, billing=%s\r\nstock=%s again=%s", shop.listen(t), billing.listen(t), stock.databaseURL, stock.listen(t))

	for _, from := range []service{shop, billing, stock} {
		from.withPeers("%s", peers)
		for _, key := range []string{"order", "payment", "parcel"} {
			trace := from.trace(key)
			var steps []string
			for _, e := range trace.Rows() {
				require.Equal(t, e.Key == key, e.Match)
				steps = append(steps, fmt.Sprint(e.Depth, " ", e.Service, " ", e.State, " ", e.Key))
				slices.SortFunc(e.Deliveries, func(a, b admin.Delivery) int { return strings.Compare(a.Handler, b.Handler) })
				for _, d := range e.Deliveries {
					steps = append(steps, trace.HandlerName(d)+" "+string(d.State))
					require.Equal(t, d.Service == from.cfg.Service, d.Peer == "")
				}
			}
			require.Equal(t, []string{
				"0 shop published order", "absent in stock not_received", "charge in billing applied",
				"1 billing published payment", "ship in stock applied", "2 stock published parcel", "close in shop dead",
			}, steps, "%s from %s", key, from.cfg.Service)
			require.Equal(t, "Stuck: Step is a dead letter of close in shop. The trace has 3 events in 3 services.", trace.Outcome.Summary)
			require.Len(t, trace.Peers, 2)
		}
	}

	m, err := shop.Map(t.Context())
	require.NoError(t, err)
	require.Len(t, m.Topics, 3)
	require.Contains(t, m.Topics, admin.MapTopic{
		Topic:      paid,
		Publishers: []admin.MapLink{{Place: admin.Place{Service: "billing", Peer: "billing"}, Types: []string{"Step"}}},
		Handlers:   []admin.MapLink{{Place: admin.Place{Service: "stock", Peer: "stock"}, Handler: "ship", Types: []string{"Step"}}},
	})
}

func TestPeersThatDoNotAnswerAreNamedAndNothingOfTheirAddressesShows(t *testing.T) {
	t.Parallel()
	r, other, old := newService(t, "shop"), newService(t, "other"), newService(t, "old")
	r.history("a", "k", "")
	old.exec(`DELETE FROM tailrace.migrations WHERE version > 1`)
	var strays atomic.Int32
	unlisted := servePeer(t, func(http.ResponseWriter, *http.Request) { strays.Add(1) })
	other.withPeers("unlisted=%s", unlisted)
	saying := func(status int, body string) string {
		return servePeer(t, func(w http.ResponseWriter, request *http.Request) {
			w.Header().Set("Location", unlisted)
			w.WriteHeader(status)
			fmt.Fprint(w, strings.ReplaceAll(body, "ECHO", request.Header.Get("Authorization")))
		})
	}
	peers := [][3]string{
		{"other", other.listen(t), ""},
		{"moved", saying(http.StatusTemporaryRedirect, ""), "redirect"},
		{"wrong-token", strings.Replace(other.listen(t), "@", "x@", 1), "refused the credentials"},
		{"wrong-user", strings.Replace(other.databaseURL, "//", "//"+peerToken, 1), "refused the credentials"},
		{"first-release", saying(http.StatusNotFound, `{"error":"there is no such operation: GET status, trace"}`), "older release"},
		{"first-schema", old.databaseURL, "older release"},
		{"no-schema", other.databaseURL + "&schema=none", "schema is missing"},
		{"broken", saying(http.StatusInternalServerError, "ECHO"), "status 500"},
		{"login", saying(http.StatusOK, "<html>ECHO"), "not Tailrace's"},
		{"empty", saying(http.StatusOK, "{}"), "not Tailrace's"},
		{"no-text", saying(http.StatusOK, `{"database": "d", "events": [{"id": "\u0000"}]}`), "not Tailrace's"},
		{"huge", saying(http.StatusOK, strings.Repeat(" ", 8<<20)+`{"database": "d"}`), "too large"},
		{"hangs-up", servePeer(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }), "connection failed"},
	}
	var list []string
	for _, p := range peers {
		list = append(list, p[0]+"="+p[1])
	}
	r.withPeers("%s", strings.Join(list, ","))

	trace := r.trace("k")

	require.Equal(t, "a*", shape(trace.Roots))
	require.Equal(t, admin.EndingUnknown, trace.Outcome.Ending)
	require.Empty(t, trace.Peers[0].Error)
	for i, p := range peers {
		require.Equal(t, p[0], trace.Peers[i].Name)
		require.Contains(t, trace.Peers[i].Error, p[2], p[0])
	}
	m, err := r.Map(t.Context())
	require.NoError(t, err)
	require.Equal(t, trace.Peers, m.Peers)
	missing := r.notFound(strings.Replace(unlisted, peerToken+"@", "", 1))
	require.Contains(t, missing, "this database, other, within retention; moved did not answer")
	encoded, err := json.Marshal(trace)
	require.NoError(t, err)
	require.NotContains(t, string(encoded)+missing, "hunter2")
	require.NotContains(t, string(encoded), "127.0.0.1")
	require.Zero(t, strays.Load(), "a redirect was followed, or a peer asked its own peers")
}

func TestPeerThatNeverAnswersCostsOnlyItsPart(t *testing.T) {
	r := newRig(t)
	r.history("a", "k", "")
	r.withPeers("slow=%s", servePeer(t, func(_ http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body)
		<-request.Context().Done()
	}))

	require.Equal(t, []admin.Peer{{Name: "slow", Error: "it took too long"}}, r.trace("k").Peers)
}

func TestPeerWithAnEndlessChainIsCutOff(t *testing.T) {
	r := newRig(t)
	r.history("a", "k", "")
	var rounds atomic.Int32
	endless := func(w http.ResponseWriter, request *http.Request) {
		var q admin.PeerQuestion
		_ = json.NewDecoder(request.Body).Decode(&q)
		answer := admin.PeerAnswer{Database: request.Host}
		if len(q.Follow) > 0 {
			answer.Events = []admin.TraceEvent{{ID: fmt.Sprint(rounds.Add(1)), State: admin.StatePublished, CausationID: q.Follow[0]}}
		}
		_ = json.NewEncoder(w).Encode(answer)
	}
	r.withPeers("ping=%s pong=%s", servePeer(t, endless), servePeer(t, endless))

	trace, err := r.TraceAll(t.Context(), "k") // which has the time to reach the limit on rounds
	require.NoError(t, err)
	require.True(t, trace.Truncated)
	require.LessOrEqual(t, int(rounds.Load()), 200)
}
