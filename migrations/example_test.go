package migrations_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/migrations"
)

func ExampleUp() {
	db, err := sql.Open("postgres", os.Getenv("TAILRACE_DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	err = migrations.Up(context.Background(), db, config.Config{})
	if errors.Is(err, migrations.ErrIncompatible) {
		log.Fatalf("this release cannot be rolled back to: %v", err)
	} else if err != nil {
		log.Fatal(err)
	}
}

func ExampleGrants() {
	script, err := migrations.Grants(config.Config{}, "checkout", migrations.Publisher)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(script)
	// Output:
	// GRANT USAGE ON SCHEMA "tailrace" TO "checkout";
	//
	// -- To check the schema's version
	// GRANT SELECT ON TABLE "tailrace".migrations TO "checkout";
	//
	// -- To publish from Go
	// GRANT INSERT ON TABLE "tailrace".outbox_events TO "checkout";
	// GRANT USAGE ON SEQUENCE "tailrace".outbox_seq TO "checkout";
	// GRANT EXECUTE ON FUNCTION "tailrace".reorder_events TO "checkout";
	// GRANT EXECUTE ON FUNCTION "tailrace".store_scheduled TO "checkout";
	//
	// -- To publish from SQL
	// GRANT EXECUTE ON FUNCTION "tailrace".announce_route TO "checkout";
	// GRANT EXECUTE ON FUNCTION "tailrace".publish TO "checkout";
	// GRANT EXECUTE ON FUNCTION "tailrace".publish_bytes TO "checkout";
	// GRANT EXECUTE ON FUNCTION "tailrace".schedule TO "checkout";
	// GRANT EXECUTE ON FUNCTION "tailrace".unschedule TO "checkout";
}
