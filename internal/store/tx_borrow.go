package store

import (
	"context"
	"database/sql"
	"sync"
)

// lifetimes has the lifetime of each open transaction, by its *sql.Conn.
var lifetimes sync.Map

// lifetime is the context of a transaction, as database/sql sees it. When that ends,
// database/sql rolls back from a goroutine of its own. That would race with code that
// uses the driver's connection directly, whose later writes would then commit by
// themselves. So while the connection is borrowed, it is cut instead.
type lifetime struct {
	ctx     context.Context
	cancel  context.CancelFunc
	unwatch func() bool

	mu        sync.Mutex
	over      bool
	borrowers int
	cut       func()
	cleanUp   func()
}

func newLifetime(ctx context.Context) *lifetime {
	l := &lifetime{}
	l.ctx, l.cancel = context.WithCancel(context.WithoutCancel(ctx))
	l.unwatch = context.AfterFunc(ctx, func() { l.whenFree(nil) })
	return l
}

// end calls cleanUp now or, if an abandoned function has the connection, when it is given back.
func (l *lifetime) end(cleanUp func()) {
	l.unwatch()
	l.whenFree(cleanUp)
}

func (l *lifetime) whenFree(cleanUp func()) {
	l.mu.Lock()
	l.over = true
	if l.borrowers > 0 {
		defer l.mu.Unlock()
		if l.cut(); cleanUp != nil {
			l.cleanUp = cleanUp
		}
		return
	}
	l.mu.Unlock()
	if cleanUp != nil {
		cleanUp()
	}
	l.cancel()
}

// Borrow lets the caller use the driver's connection beneath conn until giveBack. If
// the transaction must end meanwhile, cut is called to close its socket. Borrow
// reports false if conn has no open transaction of [DB.InTx].
func Borrow(conn *sql.Conn, cut func()) (giveBack func(), ok bool) {
	found, ok := lifetimes.Load(conn)
	if !ok {
		return nil, false
	}
	l := found.(*lifetime)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.over {
		return nil, false
	}
	l.borrowers, l.cut = l.borrowers+1, cut
	return func() {
		l.mu.Lock()
		l.borrowers--
		due, cleanUp := l.over && l.borrowers == 0, l.cleanUp
		l.mu.Unlock()
		if due {
			l.whenFree(cleanUp)
		}
	}, true
}
