package tailracetest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/tailrace-go/tailrace/internal/store"
)

const urlVariable = "TAILRACE_TEST_DATABASE_URL"

// createDatabase returns the URL of a new database on the server. A schema would
// be cheaper, but would not contain tables and extensions that name their own.
func (e *Env) createDatabase(serverURL string) string {
	e.t.Helper()
	serverURL = cmp.Or(serverURL, strings.TrimSpace(os.Getenv(urlVariable)))
	if serverURL == "" {
		e.must(errors.New("there is no PostgreSQL to test on: set " + urlVariable + " or Config.DatabaseURL " +
			"to a URL such as postgres://postgres:password@localhost:5432/postgres?sslmode=disable"))
	}
	name := "tailracetest_" + strings.ToLower(rand.Text())
	if err := execOn(serverURL, "CREATE DATABASE "+name+" TEMPLATE template0"); err != nil {
		e.must(fmt.Errorf("create the test's database: %w: %s or Config.DatabaseURL must lead to a running server, as a role with CREATEDB", err, urlVariable))
	}
	e.t.Cleanup(func() {
		if err := execOn(serverURL, "DROP DATABASE "+name+" WITH (FORCE)"); err != nil {
			e.t.Errorf("tailracetest: drop database %s: %v", name, err)
		}
	})
	return withDatabase(serverURL, name)
}

func execOn(databaseURL, statement string) error {
	db, err := store.Open(databaseURL)
	if err != nil {
		return err
	}
	defer db.Close()
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	_, err = db.ExecContext(ctx, statement)
	return err
}

// withDatabase changes the database of a URL or of a key=value string.
func withDatabase(databaseURL, name string) string {
	u, err := url.Parse(databaseURL)
	if err != nil || u.Scheme == "" {
		return databaseURL + " dbname=" + name // the last value of a key counts
	}
	query := u.Query()
	query.Del("dbname")
	u.Path, u.RawPath, u.RawQuery = "/"+name, "", query.Encode()
	return u.String()
}
