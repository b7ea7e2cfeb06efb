package admin_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
)

// Once a handler's bug is fixed, replay its dead letters.
func Example() {
	cfg, err := config.FromEnv()
	if err != nil {
		log.Fatal(err)
	}
	db, err := app.Open(cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	if err := replayStock(context.Background(), db, cfg); err != nil {
		log.Print(err)
	}
}

func replayStock(ctx context.Context, db *sql.DB, cfg config.Config) error {
	ops, err := admin.New(db, cfg)
	if err != nil {
		return err
	}
	result, err := ops.Replay(ctx,
		admin.Filter{Handler: "stock", Error: "division by zero"},
		admin.Change{Actor: "deploy script", Reason: "fixed in 1.4.2"})
	fmt.Println("replayed", result.Changed, "of", result.Matched)
	return err
}

func ExampleFilter_String() {
	fmt.Println(admin.Filter{State: admin.StateDead, Handler: "stock"})
	// Output: state="dead" handler="stock"
}
