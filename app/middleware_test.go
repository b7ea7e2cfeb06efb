package app_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	wmiddleware "github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/outbox"
	"github.com/tailrace-go/tailrace/tailracetest"
)

var walked = stepsOn("t", "Step")

func newEnvWithEffects(t *testing.T) *tailracetest.Env {
	env := newEnv(t)
	testenv.Exec(t, env.DB, `CREATE TABLE effects (seq serial, handler text, key text, n int)`)
	return env
}

// eachRoute runs a test for each kind of route that has a transaction, with fn as its function.
func eachRoute(t *testing.T, test func(t *testing.T, route func(fn func(context.Context, *app.Tx, step) error) []app.HandlerOption)) {
	type function = func(context.Context, *app.Tx, step) error
	for name, route := range map[string]func(function) []app.HandlerOption{
		"On": func(fn function) []app.HandlerOption { return []app.HandlerOption{app.On(walked, fn)} },
		"On in batches": func(fn function) []app.HandlerOption {
			return []app.HandlerOption{app.On(walked, fn), app.BatchSize(100)}
		},
		"OnBatch": func(fn function) []app.HandlerOption {
			return []app.HandlerOption{app.OnBatch(walked, func(ctx context.Context, tx *app.Tx, batch []app.Received[step]) error {
				for _, r := range batch {
					if err := fn(ctx, tx, r.Value); err != nil {
						return err
					}
				}
				return nil
			})}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, route)
		})
	}
}

func TestFailedRunCommitsNothingWhateverAMiddlewareDoes(t *testing.T) {
	t.Parallel()
	failure := errors.New("once")
	retry := wmiddleware.Retry{MaxRetries: 2}.Middleware
	for name, c := range map[string]struct {
		wrap func(fail func() error) []message.HandlerMiddleware
		end  func(fail func() error) error
	}{
		"retries it": {
			func(func() error) []message.HandlerMiddleware { return []message.HandlerMiddleware{retry} },
			func(fail func() error) error { return fail() },
		},
		"hides its error": {
			func(func() error) []message.HandlerMiddleware {
				return []message.HandlerMiddleware{wmiddleware.NewIgnoreErrors([]error{failure}).Middleware}
			},
			func(fail func() error) error { return fail() },
		},
		"recovers its panic, and retries": {
			func(func() error) []message.HandlerMiddleware {
				return []message.HandlerMiddleware{retry, wmiddleware.Recoverer}
			},
			func(fail func() error) error {
				if err := fail(); err != nil {
					panic(err)
				}
				return nil
			},
		},
		"retries another that failed after it": {
			func(fail func() error) []message.HandlerMiddleware {
				return []message.HandlerMiddleware{retry, func(next message.HandlerFunc) message.HandlerFunc {
					return func(msg *message.Message) ([]*message.Message, error) {
						produced, err := next(msg)
						return produced, errors.Join(err, fail())
					}
				}}
			},
			func(func() error) error { return nil },
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachRoute(t, func(t *testing.T, route func(func(context.Context, *app.Tx, step) error) []app.HandlerOption) {
				env := newEnvWithEffects(t)
				var failed atomic.Bool
				fail := func() error {
					if failed.Swap(true) {
						return nil
					}
					return failure
				}
				env.App.Handle("h", append(route(func(ctx context.Context, tx *app.Tx, s step) error {
					assert.NoError(t, record(fmt.Sprint("failed before: ", failed.Load()))(ctx, tx, s))
					return c.end(fail)
				}), app.Middleware(c.wrap(fail)...))...)
				env.Deliver(walked.New(step{"k", 1}), walked.New(step{"k", 2}))
				require.Equal(t, "1 failed before: true, 2 failed before: true",
					testenv.Value[string](t, env.DB, `SELECT string_agg(n || ' ' || handler, ', ' ORDER BY seq) FROM effects`))
			})
		})
	}
}

func TestMiddlewareSeesEveryMessageOfABatch(t *testing.T) {
	t.Parallel()
	onlyNorth := func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			if msg.Metadata["tenant"] != "north" {
				return nil, nil
			}
			return next(msg)
		}
	}
	eachRoute(t, func(t *testing.T, route func(func(context.Context, *app.Tx, step) error) []app.HandlerOption) {
		env := newEnvWithEffects(t)
		env.App.Handle("h", append(route(record("h")), app.Middleware(onlyNorth, wmiddleware.Duplicator))...)
		for _, last := range []string{"south", "north"} {
			var events []outbox.Event
			for n := range 50 {
				events = append(events, walked.New(step{"north", n}).WithHeader("tenant", "north"), walked.New(step{"south", n}))
			}
			env.Deliver(append(events, walked.New(step{last, 50}).WithHeader("tenant", last))...)
		}
		require.Equal(t, "north 101", testenv.Value[string](t, env.DB, `SELECT string_agg(DISTINCT key, ' ') || ' ' || count(*) FROM effects`))
	})
}

func TestNackedMessageComesAgain(t *testing.T) {
	t.Parallel()
	env := newEnvWithEffects(t)
	attempts := 0
	env.App.Handle("h", app.OnMessage("t", "", func(msg *message.Message) ([]*message.Message, error) {
		attempts++
		if _, err := middleware.Tx(msg.Context()).Exec(`INSERT INTO effects (n) VALUES ($1)`, attempts); err != nil || attempts < 5 {
			msg.Nack()
		}
		return nil, nil
	}))
	env.Deliver(walked.New(step{"k", 1}))
	require.Equal(t, "5", testenv.Value[string](t, env.DB, `SELECT string_agg(n::text, ' ') FROM effects`))
}

// flakyCodec asks for a retry at its first use in each direction.
type flakyCodec struct{ encoded, decoded *atomic.Bool }

func (flakyCodec) ContentType() string { return "text/plain" }

func (c flakyCodec) Encode(s string) ([]byte, error) { return []byte(s), retryFirst(c.encoded) }

func (c flakyCodec) Decode(b []byte) (string, error) { return string(b), retryFirst(c.decoded) }

func retryFirst(used *atomic.Bool) error {
	if used.Swap(true) {
		return nil
	}
	return middleware.RetryAfter(errors.New("the registry is unavailable"), time.Millisecond)
}

func TestCodecCanAskForARetry(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	codec := outbox.WithCodec[string](flakyCodec{new(atomic.Bool), new(atomic.Bool)})
	in, out := outbox.Define("in", "In", codec), outbox.Define("out", "Out", codec)
	env.App.Handle("h", app.On(in, func(ctx context.Context, tx *app.Tx, s string) error { return tx.Publish(ctx, out.New(s)) }))
	env.Deliver(outbox.Event{Topic: "in", Type: "In", Payload: []byte("x")})
	require.Empty(t, env.DeadLetters())
	require.Equal(t, []string{"x"}, tailracetest.Published(env, out))
}
