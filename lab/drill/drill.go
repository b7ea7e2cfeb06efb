// Package drill takes a service through failures and outages as an operator would, by its
// admin listener. The suite of each broker and source runs it.
package drill

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

// Service forwards one topic and handles it. Its events are the steps of a key, as numbers.
type Service struct {
	// DB does not go through the service's proxy.
	DB *sql.DB

	t          testing.TB
	topic      string
	toDatabase *servers.Proxy
	admin      *httptest.Server
	broken     atomic.Bool // step 1 is refused while it is set
	outages    int
}

// Start runs a service on cfg.DatabaseURL, and returns once an event has been applied.
func Start(t testing.TB, cfg config.Config, topic string, options ...app.Option) *Service {
	s := &Service{t: t, topic: topic, DB: testenv.Open(t, cfg.DatabaseURL)}
	cfg.Logger = testenv.Logger(t)
	require.NoError(t, migrations.Up(t.Context(), s.DB, cfg))
	testenv.Exec(t, s.DB, `CREATE TABLE steps (call serial, key text, n integer)`)
	s.toDatabase, cfg.DatabaseURL = testenv.ProxyDatabase(t, cfg.DatabaseURL)
	a, err := app.New(testenv.Open(t, cfg.DatabaseURL), cfg, options...)
	require.NoError(t, err)
	a.Handle(topic, app.On(outbox.Define[int](topic, "Step"), func(ctx context.Context, tx *app.Tx, n int) error {
		if n == 1 && s.broken.Load() {
			return middleware.Permanent(errors.New("out of stock"))
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO steps (key, n) VALUES ($1, $2)`, app.EnvelopeOf(ctx).Key, n)
		return err
	}))
	testenv.Background(t, a.Run)
	s.admin = httptest.NewServer(a.AdminHandler())
	t.Cleanup(s.admin.Close)
	s.publish("first", 0)
	s.awaitSteps("first", "1 2 3")
	s.awaitVerdict(admin.LevelOK, "")
	return s
}

// ResolveDeadLetters replays one and discards another. Their keys must go on in order.
func (s *Service) ResolveDeadLetters() {
	s.broken.Store(true)
	replayed, discarded := s.publish("dead, replayed", 0), s.publish("dead, discarded", 0)
	testenv.Until(s.t, s.DB, `SELECT count(*) = 6 FROM tailrace.inbox WHERE state IN ('dead', 'parked')`)
	s.awaitVerdict(admin.LevelCritical, "2 dead letters need you")

	s.change("discard", discarded)
	s.awaitSteps("dead, discarded", "2 3")
	s.broken.Store(false)
	s.change("replay", replayed)
	s.awaitSteps("dead, replayed", "1 2 3")
	s.awaitVerdict(admin.LevelOK, "")
}

// ResolveFailedEvents publishes two events of a size that the broker refuses. It discards
// one, and replays the other after fix. Their keys must go on in order.
func (s *Service) ResolveFailedEvents(size int, fix func()) {
	replayed, discarded := s.publish("failed, replayed", size), s.publish("failed, discarded", size)
	s.awaitVerdict(admin.LevelCritical, "2 failed events need you")

	s.change("discard", discarded)
	s.awaitSteps("failed, discarded", "2 3")
	fix()
	s.change("replay", replayed)
	s.awaitSteps("failed, replayed", "1 2 3")
	s.awaitVerdict(admin.LevelOK, "")
}

// Outage publishes between begin and end. The overview must have the headline meanwhile,
// and be green again once those events are applied.
func (s *Service) Outage(level admin.Level, headline string, begin, end func()) {
	s.outages++
	key := fmt.Sprint("outage ", s.outages)
	begin()
	s.publish(key, 0)
	s.awaitVerdict(level, headline)
	end()
	s.awaitSteps(key, "1 2 3")
	s.awaitVerdict(admin.LevelOK, "")
}

// BrokerOutage is an [Service.Outage] of the broker.
func (s *Service) BrokerOutage(begin, end func()) {
	s.Outage(admin.LevelCritical, "The broker does not answer", begin, end)
}

// DatabaseOutage cuts the service off from its database.
func (s *Service) DatabaseOutage() {
	s.Outage(admin.LevelCritical, "The database cannot be read", s.toDatabase.Refuse, s.toDatabase.Heal)
}

// publish commits steps 1 to 3 of a key, and returns the id of the first, which is padded to size.
func (s *Service) publish(key string, size int) (id string) {
	const publish = `SELECT tailrace.publish($1, 'walk', $2, 'Step', $3::jsonb)`
	tx, err := s.DB.Begin()
	require.NoError(s.t, err)
	defer tx.Rollback()
	require.NoError(s.t, tx.QueryRow(publish, s.topic, key, "1").Scan(&id))
	if size > 0 {
		testenv.Exec(s.t, tx, `UPDATE tailrace.outbox_events SET payload = rpad('1', $2)::bytea WHERE id = $1`, id, size)
	}
	for n := 2; n <= 3; n++ {
		testenv.Exec(s.t, tx, publish, s.topic, key, strconv.Itoa(n))
	}
	require.NoError(s.t, tx.Commit())
	return id
}

func (s *Service) awaitSteps(key, steps string) {
	s.t.Helper()
	const applied = `SELECT string_agg(n::text, ' ' ORDER BY call) FROM steps WHERE key = $1`
	testenv.Until(s.t, s.DB, `SELECT (`+applied+`) LIKE '%3%'`, key)
	require.Equal(s.t, steps, testenv.Value[string](s.t, s.DB, applied, key), key)
}

var verdictPattern = regexp.MustCompile(`(?s)<section id="verdict"[^>]* data-level="(\w*)".*?<b>(.*?)</b>`)

// awaitVerdict waits for the overview to have the level, and a headline that starts so.
func (s *Service) awaitVerdict(level admin.Level, headline string) {
	s.t.Helper()
	want, last := string(level)+": "+headline, ""
	testenv.Eventually(s.t, "the overview to say "+want, func() bool {
		_, page := s.call(http.MethodGet, "/", "")
		found := verdictPattern.FindStringSubmatch(page)
		require.NotNil(s.t, found, "an overview with no verdict: %s", page)
		if says := found[1] + ": " + html.UnescapeString(found[2]); says != last {
			last = says
			s.t.Log("the overview says", says)
		}
		return strings.HasPrefix(last, want)
	})
}

func (s *Service) change(action, id string) {
	s.t.Helper()
	status, body := s.call(http.MethodPost, "/api/"+action, fmt.Sprintf(`{"filter": {"ids": [%q]}, "reason": "a drill"}`, id))
	require.Equal(s.t, http.StatusOK, status, body)
	var result admin.Result
	require.NoError(s.t, json.Unmarshal([]byte(body), &result))
	require.Equal(s.t, 1, result.Changed, body)
}

func (s *Service) call(method, path, body string) (status int, answer string) {
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.admin.URL+path, strings.NewReader(body))
	require.NoError(s.t, err)
	response, err := s.admin.Client().Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	read, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return response.StatusCode, string(read)
}
