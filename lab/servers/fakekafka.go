package servers

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

// minSessionTimeout lets a test wait out a dead group member in well under
// Kafka's default minimum of six seconds.
const minSessionTimeout = 100 * time.Millisecond

// StartFakeKafka starts an in-process cluster that speaks Kafka's protocol and
// keeps its records in memory. It has three brokers unless an option says
// otherwise, and creates no topic unasked. The caller closes it.
func StartFakeKafka(opts ...kfake.Opt) (*kfake.Cluster, error) {
	defaults := []kfake.Opt{kfake.GroupMinSessionTimeout(minSessionTimeout)}
	cluster, err := kfake.NewCluster(append(defaults, opts...)...)
	if err != nil {
		return nil, fmt.Errorf("start the in-process Kafka: %w", err)
	}
	return cluster, nil
}

// StartProxiedFakeKafka starts a cluster of one broker that advertises a proxy's
// address, so that clients reach it only through the proxy. The caller closes both.
func StartProxiedFakeKafka(opts ...kfake.Opt) (*kfake.Cluster, *Proxy, error) {
	var proxy *Proxy
	listen := func(network, address string) (net.Listener, error) {
		listener, err := net.Listen(network, address)
		if err != nil {
			return nil, err
		}
		if proxy, err = StartProxy(listener.Addr().String()); err != nil {
			return nil, errors.Join(err, listener.Close())
		}
		return advertisingListener{listener, proxy.listener.Addr()}, nil
	}
	cluster, err := StartFakeKafka(slices.Concat(opts, []kfake.Opt{kfake.NumBrokers(1), kfake.ListenFn(listen)})...)
	if err != nil {
		if proxy != nil {
			proxy.Close()
		}
		return nil, nil, err
	}
	return cluster, proxy, nil
}

// advertisingListener reports another address than its own, which kfake then
// gives to clients.
type advertisingListener struct {
	net.Listener
	advertised net.Addr
}

func (l advertisingListener) Addr() net.Addr { return l.advertised }
