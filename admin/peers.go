package admin

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/lib/pq"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/peer"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/migrations"
)

// peerTimeout is what a peer has for one answer, besides the time of a scan.
const peerTimeout = 8 * time.Second

// Peer is another service that was asked, from Config.Admin.Peers.
type Peer struct {
	Name string `json:"name"`
	// Error is why it did not answer, or stopped answering. It holds nothing of its address.
	Error string `json:"error,omitempty"`
}

// String says that a peer with an Error did not answer.
func (p Peer) String() string { return p.Name + " did not answer: " + p.Error }

// site is a database that can be asked: this one, or a peer's.
type site struct {
	Peer   // the zero Peer for this one
	ask    func(context.Context, PeerQuestion) (PeerAnswer, error)
	close  func()
	listed bool // it has turned out to be an earlier site
	// service is the name of those on it that have none of their own.
	service, database string
}

// sites are this database, and then the peers. They last for one operation.
type sites []*site

func (a *Admin) here() sites { return sites{{ask: a.answer, close: func() {}}} }

// everywhere connects to nothing yet.
func (a *Admin) everywhere() (sites, error) {
	all := a.here()
	peers, err := peer.Parse(a.cfg.Admin.Peers)
	for _, p := range peers {
		s := &site{Peer: Peer{Name: p.Name}, close: func() {}}
		if p.Schema == "" {
			client := peer.NewClient(p)
			s.close = client.Close
			s.ask = func(ctx context.Context, q PeerQuestion) (PeerAnswer, error) {
				return peer.Ask[PeerAnswer](ctx, client, q)
			}
		} else if db, err := store.Open(p.DatabaseURL()); err != nil {
			s.Error = "its URL is not valid: " + err.Error() // which Open words itself
		} else {
			s.close = func() { _ = db.Close() }
			s.ask = (&Admin{cfg: config.Config{Schema: p.Schema}, store: store.New(db, p.Schema)}).answer
		}
		all = append(all, s)
	}
	return all, err
}

func (all sites) close() {
	for _, s := range all {
		s.close()
	}
}

// ask puts each site its question, side by side, unless that is empty. It then passes on
// the answers in order. A peer that fails is named, and asked nothing more.
func (all sites) ask(ctx context.Context, question func(*site) PeerQuestion, answered func(*site, PeerAnswer)) error {
	answers, errs := make([]*PeerAnswer, len(all)), make([]error, len(all))
	var calls sync.WaitGroup
	for i, s := range all {
		if q := question(s); s.Error == "" && !s.listed && !q.empty() {
			calls.Go(func() { answers[i], errs[i] = s.put(ctx, q) })
		}
	}
	calls.Wait()
	if err := cmp.Or(errs[0], ctx.Err()); err != nil {
		return err
	}
	for i, s := range all {
		switch answer := answers[i]; {
		case errs[i] != nil:
			s.Error = whyNoAnswer(errs[i])
		case answer == nil:
		case s.database == "" && slices.ContainsFunc(all[:i], func(o *site) bool { return o.database == answer.Database }):
			s.listed = true // every service can have the same list, with itself in it
			if all[0].database == answer.Database && all[0].service == "" {
				all[0].service = s.Name
			}
		default:
			s.database, s.service = answer.Database, cmp.Or(s.service, answer.Service, s.Name)
		}
	}
	for i, s := range all {
		if answers[i] != nil && !s.listed {
			if len(all) > 1 {
				s.service = cmp.Or(s.service, answers[i].DatabaseName)
			}
			answered(s, *answers[i])
		}
	}
	return nil
}

func (s *site) put(ctx context.Context, q PeerQuestion) (*PeerAnswer, error) {
	if s.Name != "" {
		limit := peerTimeout + q.scanTime
		if deadline, set := ctx.Deadline(); set {
			limit = min(limit, time.Until(deadline)/2) // the others need time to go on
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	answer, err := s.ask(ctx, q)
	switch {
	case err != nil:
		return nil, cmp.Or(ctx.Err(), err)
	case s.Name != "" && !answer.sound():
		return nil, peer.ErrGarbled
	}
	return &answer, nil
}

// place is where a service on s is. What an answer says of peers counts for nothing.
func (s *site) place(said Place) Place {
	return Place{Service: cmp.Or(said.Service, s.service), Peer: s.Name}
}

func (all sites) peers() (peers []Peer) {
	for _, s := range all[1:] {
		if !s.listed {
			peers = append(peers, s.Peer)
		}
	}
	return peers
}

func silent(peers []Peer) []Peer {
	return slices.DeleteFunc(slices.Clone(peers), func(p Peer) bool { return p.Error == "" })
}

// whyNoAnswer uses none of err's text, which can hold the peer's address or its user.
func whyNoAnswer(err error) string {
	failure, known := errors.AsType[peer.Failure](err)
	network, isNetwork := errors.AsType[net.Error](err)
	code := store.SQLState(err)
	switch {
	case known:
		return string(failure)
	case errors.As(err, new(*net.DNSError)):
		return "its host name was not found"
	case store.TimedOut(err) || isNetwork && network.Timeout():
		return "it took too long"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "it refused the connection: check that it runs"
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "its certificate is not trusted here, or is for another name"
	case errors.Is(err, pq.ErrSSLNotSupported):
		return "its database has no TLS: turn it on, or on a network that you trust add ?sslmode=disable"
	case errors.Is(err, migrations.ErrOutdated):
		return "its schema is missing, or is an older release's: check ?schema= in its URL, or upgrade it"
	case errors.Is(err, migrations.ErrIncompatible):
		return "its schema is a newer release's: give its admin address instead"
	case strings.HasPrefix(code, "28"):
		return string(peer.ErrRefused)
	case store.Misconfigured(err):
		return `the role lacks privileges: give it a viewer's, from "tailrace grants"`
	case code != "":
		return "its database answered with SQLSTATE " + code
	}
	return "the connection failed"
}
