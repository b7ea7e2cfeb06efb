package handlers

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/jmoiron/sqlx"

	"github.com/tailrace-go/tailrace/app"
)

type api struct {
	app *app.App
	db  *sqlx.DB
}

// NewAPI returns the service's HTTP API: POST /orders, GET /orders/{id}, GET /products/{id},
// POST /users and POST /coupons/{code}/redeem. Every error has the form {"error": "the reason"}.
func NewAPI(a *app.App, db *sql.DB, log *slog.Logger) http.Handler {
	api := api{a, sqlx.NewDb(db, "postgres")}
	mux := http.NewServeMux()
	route := func(method, path string, h http.Handler) {
		mux.Handle(method+" "+path, h)
		// The mux's own answer to another method is not JSON.
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Allow", method)
			reply(w, http.StatusMethodNotAllowed, refusal{Reason: path + " takes only " + method})
		})
	}
	route(http.MethodPost, "/orders", endpoint(log, http.StatusCreated, api.postOrder))
	route(http.MethodGet, "/orders/{id}", endpoint(log, http.StatusOK, api.getOrder))
	route(http.MethodGet, "/products/{id}", endpoint(log, http.StatusOK, api.getProduct))
	route(http.MethodPost, "/users", endpoint(log, http.StatusCreated, api.postUser))
	route(http.MethodPost, "/coupons/{code}/redeem", endpoint(log, http.StatusOK, api.redeemCoupon))
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusNotFound, refusal{Reason: "there is no such path: use POST /orders, GET /orders/{id}, GET /products/{id}, POST /users or POST /coupons/{code}/redeem"})
	})
	return http.MaxBytesHandler(mux, maxBodyBytes)
}

// refusal is an error that the client may see.
type refusal struct {
	status int
	Reason string `json:"error"`
}

func (r refusal) Error() string { return r.Reason }

func refuse(status int, format string, args ...any) error {
	return refusal{status, fmt.Sprintf(format, args...)}
}

func endpoint[T any](log *slog.Logger, status int, answer func(*http.Request) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		body, err := answer(r.WithContext(ctx))
		if refused, ok := errors.AsType[refusal](err); ok {
			reply(w, refused.status, refused)
		} else if err != nil {
			log.ErrorContext(ctx, "a request failed", "route", r.Pattern, "error", err)
			reply(w, http.StatusServiceUnavailable, refusal{Reason: "the database failed: try again, with the same Idempotency-Key for an order"})
		} else {
			reply(w, status, body)
		}
	})
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
}
