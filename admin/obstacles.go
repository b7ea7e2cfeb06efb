package admin

import (
	"context"
	"fmt"
	"slices"
)

// obstacles says what keeps the events of groups from being sent, and their messages from being tried.
func (a *Admin) obstacles(ctx context.Context, groups []Group) (warnings []string) {
	if len(groups) == 0 {
		return nil
	}
	status, err := a.Status(ctx)
	if err != nil {
		return []string{"it is not known whether anything is running to take them: " + err.Error()}
	}
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	if !status.Forwarder.Active && slices.ContainsFunc(groups, func(g Group) bool { return g.Handler == "" }) {
		warn("no forwarder is running, so the events stay unsent until one starts")
	}
	for _, t := range status.Topics {
		if t.Paused != "" && slices.ContainsFunc(groups, func(g Group) bool { return g.Handler == "" && g.Topic == t.Topic }) {
			warn("topic %s is paused, so its events stay unsent until the broker takes them: %s", t.Topic, t.Paused)
		}
	}
	for _, h := range status.Handlers {
		switch {
		case !slices.ContainsFunc(groups, func(g Group) bool { return g.Handler == h.Handler }):
		case h.Retired:
			warn("handler %s no longer runs, so its messages stay parked until it does", h.Handler)
		case len(h.Instances) == 0:
			warn("no instance of handler %s reports that it is running, so its messages stay parked until one runs", h.Handler)
		case len(h.Blocks) > 0:
			warn("the messages wait, since handler %s is %s", h.Handler, h.Blocks[0])
		}
	}
	return warnings
}
