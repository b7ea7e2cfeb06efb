package admin

import (
	"strings"
)

// searchTerms splits what was typed into words, and phrases in double quotes.
func searchTerms(typed string) (terms []string) {
	parts := strings.Split(typed, `"`)
	for i, part := range parts {
		if quoted := i%2 == 1 && i < len(parts)-1; !quoted {
			terms = append(terms, strings.Fields(part)...)
		} else if strings.TrimSpace(part) != "" {
			terms = append(terms, part)
		}
	}
	return terms
}

// checkSearch refuses a search with no term, which would match everything.
func checkSearch(name, typed string) error {
	if typed != "" && len(searchTerms(typed)) == 0 {
		return invalid("the %s has no word to search for: give one, or leave it out", name)
	}
	return checkText(name, typed)
}

// fold makes letters that differ only in case the same.
func fold(s string) string { return strings.ToLower(strings.ToUpper(s)) }

// hasTerm takes both its arguments folded. A number matches only a whole number, so that
// "status 402" does not choose "order 14021: status 503".
func hasTerm(text, term string) bool {
	isDigit := func(i int) bool { return i >= 0 && i < len(text) && '0' <= text[i] && text[i] <= '9' }
	isHex := func(i int) bool { return isDigit(i) || i >= 0 && i < len(text) && 'a' <= text[i] && text[i] <= 'f' }
	for from := 0; ; from++ {
		found := strings.Index(text[from:], term)
		if found < 0 {
			return false
		}
		from += found
		last := from + len(term) - 1
		if (!isDigit(from) || !isHex(from-1)) && (!isDigit(last) || !isHex(last+1)) {
			return true
		}
	}
}
