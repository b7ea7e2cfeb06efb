package admin

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// blank stands in a pattern for an address, an id or a number.
const blank = "#"

// errorPattern is the whole text of an error, with a blank for what differs between two
// reports of one fault: each word with a digit or an @, and the item's own ids. A status code stays.
//
// In doubt it keeps a word. Two groups for one fault cost a click, but one group for
// two faults gets the wrong messages discarded.
func errorPattern(message string, own ...string) string {
	var pattern strings.Builder
	pattern.Grow(len(message))
	previous, blanked := "", false
	for rest := message; rest != ""; {
		var gap, word string
		gap, word, rest = nextWord(rest)
		varies := (isVariable(word) || len(word) > 2 && slices.Contains(own, word)) && !isStatusCode(previous, gap, word, rest)
		switch {
		case varies && blanked && strings.Trim(gap, " ,:/[]?") == "": // a host with its port, a time, or a list of any length
		case varies:
			pattern.WriteString(strings.TrimSuffix(strings.TrimSuffix(gap, "[::"), blank))
			pattern.WriteString(blank)
		default:
			if blanked {
				gap = strings.TrimPrefix(gap, "?") // a stack marks some arguments so
			}
			pattern.WriteString(gap)
			pattern.WriteString(word)
		}
		if !strings.EqualFold(previous, "HTTP") || gap != "/" { // in HTTP/1.1 503, the code follows HTTP
			previous = word
		}
		blanked = varies
	}
	return pattern.String()
}

// nextWord splits s around its first word, which is "" if there is none.
func nextWord(s string) (gap, word, rest string) {
	start := strings.IndexFunc(s, isAlphanumeric)
	if start < 0 {
		return s, "", ""
	}
	word = s[start:]
	if end := strings.IndexFunc(word, func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune("_-.@+%'", r) }); end >= 0 {
		word = word[:end]
	}
	word = strings.TrimRight(word, ".'")
	return s[:start], word, s[start+len(word):]
}

// isAlphanumeric is false for the scripts that put no spaces between words, where a
// number would otherwise take its whole sentence with it.
func isAlphanumeric(r rune) bool {
	return unicode.IsDigit(r) || unicode.IsUpper(r) || unicode.IsLower(r)
}

func isVariable(word string) bool {
	if strings.ContainsAny(word, "0123456789@") {
		return true
	}
	// Some ids of the form cus_NffrFeUfNVHibQ happen to have no digit.
	_, tail, _ := strings.Cut(word, "_")
	capitals := 0
	for _, r := range tail {
		if unicode.IsUpper(r) {
			capitals++
		}
	}
	return len(tail) >= 12 && !strings.ContainsAny(tail, "_.") && capitals >= 4 && capitals < len(tail)
}

var (
	// Any short word after one of these is a code.
	codeNames = []string{"status", "statuscode", "status_code", "http_status", "code", "errcode", "errorcode", "error_code", "sqlstate", "errno", "http", "smtp"}
	// A known code of HTTP or SMTP is one after these too.
	codeVerbs = []string{"", "answered", "api", "error", "failed", "got", "received", "replied", "responded", "response", "returned", "said", "with"}
	smtpCodes = []int{450, 452, 454, 530, 535, 550, 551, 552, 553, 554}
)

// isStatusCode judges a word by the word and the gap before it, and the text after it.
func isStatusCode(previous, gap, word, rest string) bool {
	const longest = 8
	if len(word) > longest {
		return false
	}
	previous = strings.ToLower(previous)
	adjacent := strings.Trim(gap, ` :="'([\`) == ""
	if adjacent && slices.Contains(codeNames, previous) || gap == " " && previous == "error" {
		return true
	}
	if len(word) == 5 && strings.HasSuffix(gap, " (") && strings.HasPrefix(rest, ")") { // lib/pq's SQLSTATE
		return true
	}
	if len(word) != 3 {
		return false
	}
	code, _ := strconv.Atoi(word)
	name := http.StatusText(code)
	switch {
	case name != "" && strings.HasPrefix(strings.TrimLeft(rest, " :("), name):
		return true
	case code < 400 || name == "" && !slices.Contains(smtpCodes, code):
		return false
	}
	return adjacent && (slices.Contains(codeVerbs, previous) || previous != "id" && strings.ContainsAny(gap, ":(["))
}
