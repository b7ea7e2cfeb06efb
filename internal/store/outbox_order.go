package store

import (
	"context"
	"database/sql"
	"strconv"
	"sync"
	"time"

	"github.com/jmoiron/sqlx"
)

// A transaction that publishes and then writes can wait for its row behind one that
// published later. Its events must then follow that one's, as its write does. One
// that publishes last has its locks already, and must not pay for a check.

// shortestStatement is less than any round trip to the server takes. So a transaction
// that has spent less than this between and after its publishing has run no statement.
const shortestStatement = 15 * time.Microsecond

// publishings has a *publishing for each open transaction of [DB.InTx], by its *sql.Tx.
var publishings sync.Map

// publishing is what one transaction has published.
type publishing struct {
	mu      sync.Mutex
	events  map[string]int // by schema
	ended   time.Time      // the latest call
	between time.Duration
}

// notePublished records a call that began then and has just ended, if tx is one of InTx's.
func notePublished(tx Execer, schema string, events int, began time.Time) {
	key, _ := tx.(*sql.Tx)
	if wrapper, ok := tx.(interface{ Unsafe() *sqlx.Tx }); ok { // *sqlx.Tx, or what embeds one
		key = wrapper.Unsafe().Tx
	}
	found, ok := publishings.Load(key)
	if !ok || events == 0 {
		return
	}
	p := found.(*publishing)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.events == nil {
		p.events = map[string]int{}
	} else {
		p.between += began.Sub(p.ended).Abs() // negative if calls overlap
	}
	p.events[schema] += events
	p.ended = time.Now()
}

// keepOrder is the transaction's last step before its commit.
func (p *publishing) keepOrder(ctx context.Context, tx Tx) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.events == nil || p.between+time.Since(p.ended) < shortestStatement {
		return nil
	}
	for schema, events := range p.events {
		// With no parameter it is one round trip on every driver.
		_, err := tx.ExecContext(ctx, inSchema(schema, `SELECT {schema}.reorder_events(`+strconv.Itoa(events)+`)`))
		if err != nil && SQLState(err) != inFailedSQLTransaction { // which the commit explains
			return err
		}
	}
	return nil
}
