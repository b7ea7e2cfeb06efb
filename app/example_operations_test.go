package app_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
)

// staffMember stands for the service's own sign-in. It returns "" for a stranger.
func staffMember(*http.Request) string { return "" }

// The dashboard in the service's own server, behind its own sign-in.
func ExampleApp_AdminHandler() {
	cfg := config.Config{DatabaseURL: "postgres://localhost/shop"}
	cfg.Admin.Actor = staffMember // func(*http.Request) string, for the audit log
	cfg.Admin.Auth = func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if staffMember(r) == "" {
				http.Error(w, "staff only", http.StatusForbidden)
				return
			}
			next.ServeHTTP(w, r)
		})
	}
	db, err := app.Open(cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	a, err := app.New(db, cfg)
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/tailrace/", http.StripPrefix("/tailrace", a.AdminHandler()))

	for _, path := range []string{"/tailrace/healthz", "/tailrace/assets/icon.svg"} {
		response := httptest.NewRecorder()
		mux.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Print(response.Body)
	}
	// Output:
	// ok
	// staff only
}

// A service that serves metrics already adds Tailrace's to its own registry.
func ExampleApp_Metrics() {
	cfg := config.Config{DatabaseURL: "postgres://localhost/shop"}
	db, err := app.Open(cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	a, err := app.New(db, cfg)
	if err != nil {
		log.Fatal(err)
	}

	registry := prometheus.NewRegistry()
	err = registry.Register(a.Metrics())
	fmt.Println(err)
	// Output: <nil>
}
