package header

import (
	"slices"
	"strings"
)

// typeHeaders are where other producers name a message's type, as [squeeze] gives them.
// A name that someone chose for the event goes before that of a class, which several
// events can share. The value is part of a stored fingerprint, so keep the order.
var typeHeaders = []string{
	"cetype", "cloudeventstype", // CloudEvents, as its HTTP and AMQP bindings spell it
	"eventtype",                       // Debezium's outbox router, Eventuate
	"messagetype",                     // Wolverine
	"mtmessagetype",                   // MassTransit
	"nservicebusenclosedmessagetypes", // NServiceBus
	"rbs2msgtype",                     // Rebus
	"capmsgtype",                      // CAP
	"axonmessagetype",                 // Axon
	"type",                            // Debezium's column, AMQP's property
	springType,
	Name,
}

// springType keeps its underscores, as a plain type_id is often a business's own.
const springType = "__typeid__"

// ForeignType returns the header in which another framework names the message's type,
// and its value. Both are "" if there is none.
func ForeignType(headers map[string]string) (name, value string) {
	best := len(typeHeaders)
	for n, v := range headers {
		rank := slices.Index(typeHeaders, squeeze(n))
		if rank < 0 || rank > best || rank == best && n > name {
			continue
		}
		// Spring can write a header as a JSON string, and names the class of a plain map too.
		if v = strings.Trim(v, "\" \t\r\n"); v != "" && !strings.HasPrefix(v, "java.") {
			best, name, value = rank, n, v
		}
	}
	return name, value
}

// squeeze puts a header's name in lower case, with no separators.
func squeeze(name string) string {
	if name = strings.ToLower(strings.TrimSpace(name)); name == springType {
		return name
	}
	return strings.Map(func(r rune) rune {
		if r == '-' || r == '_' || r == '.' || r == ':' {
			return -1
		}
		return r
	}, name)
}

// NamesType reports whether a foreign name stands for eventType. It can be a list with
// semicolons, in which each class has its package before it and its assembly after a
// comma. Only a class goes without its package: user.created is not created.
func NamesType(foreign, eventType string) bool {
	if eventType == "" {
		return false
	}
	isClass := 'A' <= eventType[0] && eventType[0] <= 'Z'
	for name := range strings.SplitSeq(foreign, ";") {
		name, _, _ = strings.Cut(name, ",")
		name = strings.Trim(name, `[]" `) // an AMQP list comes as JSON
		prefix, found := strings.CutSuffix(name, eventType)
		if strings.EqualFold(name, eventType) || found && isClass && strings.ContainsAny(prefix[len(prefix)-1:], `.:+$/\`) {
			return true
		}
	}
	return false
}
