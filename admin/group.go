package admin

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tailrace-go/tailrace/internal/text"
)

const (
	maxGroups    = 100
	summaryBytes = 200
)

var groupID = regexp.MustCompile(`^[0-9a-f]{10}$`)

func (i Item) pattern() string { return errorPattern(i.Error, i.ID, i.Key) }

// groupFor gives the ID of an item's group. It goes by the handler's id, which outlasts a rename.
func (i Item) groupFor(owner int32) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %d %s", i.State, i.Topic, owner, i.pattern()))
	return hex.EncodeToString(sum[:5])
}

// grouping sums up items by their groups' IDs.
type grouping map[string]*Group

func (g grouping) addItem(i Item) {
	one := Group{ID: i.Group, State: i.State, Topic: i.Topic, Handler: i.Handler, Error: i.Error, Count: 1, FirstAt: i.At, LastAt: i.At}
	if g[i.Group] == nil {
		one.Pattern = i.pattern()
	}
	g.add(one)
}

func (g grouping) add(more Group) {
	sum := g[more.ID]
	if sum == nil {
		g[more.ID] = new(more)
		return
	}
	sum.Count += more.Count
	if more.FirstAt.Before(sum.FirstAt) {
		sum.FirstAt = more.FirstAt
	}
	if more.LastAt.After(sum.LastAt) {
		sum.LastAt = more.LastAt
	}
}

// largest returns the groups that a result has room for, each with its summary.
func (g grouping) largest() []Group {
	groups := g.all()
	groups = slices.Clip(groups[:min(len(groups), maxGroups)])
	for i := range groups {
		groups[i].Summary = summarize(groups[i], groups)
	}
	return groups
}

func (g grouping) all() []Group {
	groups := make([]Group, 0, len(g))
	for _, group := range g {
		groups = append(groups, *group)
	}
	slices.SortFunc(groups, func(a, b Group) int { return cmp.Or(b.Count-a.Count, strings.Compare(a.ID, b.ID)) })
	return groups
}

// summarize gives the start of a group's error. If another's starts the same, it goes on
// with each stretch in which the two first differ.
func summarize(group Group, others []Group) string {
	head, _, _ := strings.Cut(group.Pattern, "\n")
	var forks []int
	for _, other := range others {
		if same := commonPrefix(group.Pattern, other.Pattern); other.Pattern != group.Pattern && same >= min(len(head), summaryBytes) {
			forks = append(forks, same)
		}
	}
	if len(forks) == 0 {
		if group.Count == 1 && group.Error != "" {
			head, _, _ = strings.Cut(group.Error, "\n")
		}
		return text.Clip(head, summaryBytes)
	}
	const before, after = 30, 50
	slices.Sort(forks)
	var stretches []string
	from, to := 0, min(len(head), after)
	for _, fork := range forks {
		if fork-before > to {
			stretches, from = append(stretches, stretch(group.Pattern, from, to)), fork-before
		}
		to = fork + after
	}
	return strings.Join(append(stretches, stretch(group.Pattern, from, to)), " … ")
}

func commonPrefix(a, b string) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// stretch is about s[from:to], in whole characters and on one line.
func stretch(s string, from, to int) string {
	for from > 0 && !utf8.RuneStart(s[from]) {
		from--
	}
	for to < len(s) && !utf8.RuneStart(s[to]) {
		to++
	}
	return strings.Join(strings.Fields(s[from:min(to, len(s))]), " ")
}
