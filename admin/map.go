package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
)

// mapSample is how many of a database's latest events show what it publishes.
const mapSample = 100_000

// ServiceMap is who publishes to each topic, and which handlers read it.
type ServiceMap struct {
	Topics []MapTopic `json:"topics"`
	// Peers are the other services that were asked.
	Peers []Peer `json:"peers,omitempty"`
}

// MapTopic is one topic of a [ServiceMap].
type MapTopic struct {
	Topic string `json:"topic"`
	// Publishers are known from each database's latest 100,000 events.
	Publishers []MapLink `json:"publishers"`
	Handlers   []MapLink `json:"handlers"`
}

// MapLink is a service that publishes to a topic, or a handler that reads it.
type MapLink struct {
	Place
	Handler string `json:"handler,omitempty"`
	// Types are the event types. A handler with none takes them all.
	Types []string `json:"types,omitempty"`
}

// peerPublished is an event type that a service has published to a topic.
type peerPublished struct {
	Place
	Topic string `json:"topic"`
	Type  string `json:"type,omitempty"`
}

// Map lists the services, topics and handlers of this database and those of Config.Admin.Peers.
func (a *Admin) Map(ctx context.Context) (ServiceMap, error) {
	all, err := a.everywhere()
	defer all.close()
	if err != nil {
		return ServiceMap{}, err
	}
	topics := map[string]*MapTopic{}
	topic := func(name string) *MapTopic {
		topics[name] = cmp.Or(topics[name], &MapTopic{Topic: name, Publishers: []MapLink{}, Handlers: []MapLink{}})
		return topics[name]
	}
	err = all.ask(ctx, func(*site) PeerQuestion { return PeerQuestion{Map: true} }, func(s *site, answer PeerAnswer) {
		s.service = cmp.Or(s.service, answer.DatabaseName)
		for _, p := range answer.Published {
			topic(p.Topic).Publishers = append(topic(p.Topic).Publishers, MapLink{Place: s.place(p.Place), Types: []string{p.Type}})
		}
		for _, r := range answer.Readers {
			topic(r.Topic).Handlers = append(topic(r.Topic).Handlers, MapLink{s.place(r.Place), r.Handler, r.Types})
		}
	})
	m := ServiceMap{Topics: []MapTopic{}, Peers: all.peers()}
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		m.Topics = append(m.Topics, MapTopic{name, joinLinks(topics[name].Publishers), joinLinks(topics[name].Handlers)})
	}
	return m, err
}

// joinLinks sorts links, and makes one of those that differ only in their types.
func joinLinks(links []MapLink) []MapLink {
	order := func(a, b MapLink) int {
		return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.Peer, b.Peer), cmp.Compare(a.Handler, b.Handler))
	}
	joined := []MapLink{}
	for _, link := range slices.SortedFunc(slices.Values(links), order) {
		if last := len(joined) - 1; last >= 0 && order(joined[last], link) == 0 {
			joined[last].Types = append(joined[last].Types, link.Types...)
		} else {
			joined = append(joined, link)
		}
	}
	for i, link := range joined {
		joined[i].Types = slices.DeleteFunc(distinct(link.Types), func(t string) bool { return t == "" })
	}
	return joined
}
