package admin

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// The limits of the ways in which one search is read.
const (
	maxStrays = 8
	maxColons = 3
	maxTerms  = 200
)

// reading is one way to understand what was typed.
type reading struct {
	term string
	// aggregateType is set if term is only the key of type:key.
	aggregateType string
}

func (r reading) String() string {
	if r.aggregateType == "" {
		return r.term
	}
	return r.aggregateType + ":" + r.term
}

func (r reading) fits(h peerHit) bool {
	return h.Term == r.term && (r.aggregateType == "" || h.Field == fieldKey && strings.EqualFold(h.AggregateType, r.aggregateType))
}

// readingsOf lists the readings of typed, the most literal first. Stray characters go
// one at a time, so "Acme Inc.", finds the key Acme Inc. before Acme Inc is tried.
func readingsOf(typed string) (readings []reading) {
	add := func(aggregateType, term string) {
		for _, spelling := range spellings([]string{term}) {
			if r := (reading{spelling, aggregateType}); spelling != "" && !slices.Contains(readings, r) {
				readings = append(readings, r)
			}
		}
	}
	for range maxStrays + 1 {
		add("", typed)
		typed = strings.TrimSpace(typed)
		parts := strings.SplitN(typed, ":", maxColons+1)
		for i := 1; i < len(parts); i++ { // a type and a key can each have colons
			if aggregateType := strings.TrimSpace(strings.Join(parts[:i], ":")); aggregateType != "" {
				add(aggregateType, strings.Join(parts[i:], ":"))
			}
		}
		typed = withoutStray(typed)
	}
	return readings
}

// withoutStray removes what a sentence, a log line or JSON puts at the ends of an id.
func withoutStray(s string) string {
	const (
		opening = "\"'`“‘„«([{<\u200b\ufeff"
		closing = "\"'`”’“»)]}>\u200b\ufeff"
	)
	first, head := utf8.DecodeRuneInString(s)
	last, tail := utf8.DecodeLastRuneInString(s)
	opens, closes := strings.ContainsRune(opening, first), strings.ContainsRune(closing, last)
	switch {
	case opens && closes && len(s) > head:
		return s[head : len(s)-tail]
	case closes || strings.ContainsRune(".,;:!?…。", last):
		return s[:len(s)-tail]
	case opens || strings.ContainsRune("#,", first):
		return s[head:]
	}
	return s
}

func termsOf(readings []reading) []string {
	terms := make([]string, len(readings))
	for i, r := range readings {
		terms[i] = r.term
	}
	return distinct(terms)
}

func distinct(values []string) []string { return slices.Compact(slices.Sorted(slices.Values(values))) }
