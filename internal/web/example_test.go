package web_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/web"
)

// staffMember stands for the service's own sign-in.
func staffMember(*http.Request) (name string, ok bool) { return "", false }

// The dashboard in the service's own server, behind its own sign-in.
func Example() {
	cfg := config.Config{DatabaseURL: "postgres://localhost/shop"}
	cfg.Admin.Auth = func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			name, ok := staffMember(r)
			if !ok {
				http.Error(w, "staff only", http.StatusForbidden)
				return
			}
			next.ServeHTTP(w, r.WithContext(web.WithOperator(r.Context(), name)))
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
