package dashboard

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// Listen opens Config.Admin.Addr. serve then answers until its context ends, and gives
// the requests that are under way at most grace to finish.
func (h *Handler) Listen(grace time.Duration) (serve func(context.Context) error, err error) {
	listener, err := net.Listen("tcp", h.cfg.Addr)
	if err != nil {
		return nil, fmt.Errorf("TAILRACE_ADMIN_ADDR (Config.Admin.Addr) cannot be used: %w: choose a free port on this machine", err)
	}
	h.logger.Info("the admin listener is open", "url", "http://"+listener.Addr().String())
	server := &http.Server{
		Handler: h, ErrorLog: slog.NewLogLogger(h.logger.Handler(), slog.LevelWarn),
		ReadTimeout: 30 * time.Second, WriteTimeout: changeTimeout + time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	return func(ctx context.Context) error {
		closed := make(chan struct{})
		unwatch := context.AfterFunc(ctx, func() {
			defer close(closed)
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
			defer cancel()
			if server.Shutdown(ctx) != nil {
				_ = server.Close() // what a change has committed stays, and is in the audit log
			}
		})
		defer unwatch()
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return fmt.Errorf("the admin listener: %w", err)
		}
		<-closed
		return nil
	}, nil
}
