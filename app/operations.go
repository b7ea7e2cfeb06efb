package app

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/admin/dashboard"
	"github.com/tailrace-go/tailrace/admin/metrics"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/housekeeping"
)

// AdminHandler returns what TAILRACE_ADMIN_ADDR serves, to mount in your own server:
// /healthz, /readyz, /metrics, the API and the dashboard. Unless Config.Admin has a
// Token or Auth, the last two answer only this machine.
func (a *App) AdminHandler() http.Handler { return a.operations.handler }

// Metrics returns the metrics, for a Prometheus registry of your own.
func (a *App) Metrics() prometheus.Collector { return a.operations.metrics }

// operations is what an App does for its operators: metrics, health, the admin
// listener and housekeeping.
type operations struct {
	cfg     config.Config
	metrics *metrics.Collector
	handler *dashboard.Handler
	keeper  *housekeeping.Keeper
	cleans  bool // false in a process that only publishes
}

// newOperations is called by New once the broker is known.
func (a *App) newOperations() (*operations, error) {
	ops, err := admin.FromStore(a.store, a.cfg)
	if err != nil {
		return nil, err
	}
	if queues, has := a.broker.(admin.Queues); has {
		ops.AskQueues(queues)
	}
	o := &operations{cfg: a.cfg, metrics: metrics.New(ops, a.cfg.Logger)}
	if o.handler, err = dashboard.New(a.store, a.cfg, ops, o.metrics); err != nil {
		return nil, err
	}
	o.keeper = housekeeping.New(a.store, a.cfg)
	o.cleans = (a.has(config.RoleForwarder) || a.has(config.RoleConsumer)) && (a.broker != nil || a.cfg.Source == config.SourceDebezium)
	return o, nil
}

// start begins the work, once the schema has been checked. When stop ends, so do
// readiness and housekeeping. The listener goes on until finish is called, so that
// the rest of the shutdown can be watched.
func (o *operations) start(stop context.Context, fail func(error)) (finish func(), err error) {
	var parts sync.WaitGroup
	serving, closeListener := context.WithCancel(context.WithoutCancel(stop))
	if o.cfg.Admin.Addr != "" {
		serve, err := o.handler.Listen(min(time.Second, o.cfg.ShutdownTimeout/10))
		if err != nil {
			closeListener()
			return nil, err
		}
		parts.Go(func() {
			if err := serve(serving); err != nil {
				fail(err)
			}
		})
	}
	context.AfterFunc(stop, o.handler.Stopping)
	if o.cleans {
		parts.Go(func() { o.keeper.Run(stop, o.metrics.HousekeepingFailed) })
	} else {
		parts.Go(func() { o.keeper.Announce(stop) })
	}
	return func() {
		closeListener()
		parts.Wait()
	}, nil
}
