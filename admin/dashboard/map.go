package dashboard

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/tailrace-go/tailrace/admin"
)

// mapping is the map of services, as its page shows it.
type mapping struct{ admin.ServiceMap }

func (h *Handler) serviceMap(r *http.Request) (mapping, error) {
	if _, err := queryOf(r); err != nil {
		return mapping{}, err
	}
	m, err := h.ops.Map(r.Context())
	return mapping{m}, err
}

// The drawing has three columns: publishers, topics and handlers. pages/map.html has the same sizes.
const (
	boxWidth    = 240
	columnPitch = 370
	rowPitch    = 58
	headingRoom = 24
	labelLength = 26
)

// drawing is boxes, and the SVG paths between them.
type drawing struct {
	Height int
	Boxes  []*box
	Paths  []string
}

// box has its left edge at X, and its middle at Y.
type box struct {
	Kind, Name, Service string
	X, Y                int
	topics              []int // by their places
}

// Label is as much of a name as fits in b.
func (b *box) Label(name string) string {
	if letters := []rune(name); len(letters) > labelLength {
		return string(letters[:labelLength-1]) + "…"
	}
	return name
}

// Drawing lays the map out.
func (m mapping) Drawing() (d drawing) {
	var columns [3][]*box
	link := func(column int, kind, name, service string, topic int) {
		i := slices.IndexFunc(columns[column], func(b *box) bool { return b.Name == name && b.Service == service })
		if i < 0 {
			i, columns[column] = len(columns[column]), append(columns[column], &box{Kind: kind, Name: name, Service: service})
		}
		columns[column][i].topics = append(columns[column][i].topics, topic)
	}
	// Topics of one publisher stand together, and then few paths cross.
	publisher := func(t admin.MapTopic) string { return append(slices.Clip(t.Publishers), admin.MapLink{})[0].Service }
	for i, t := range slices.SortedStableFunc(slices.Values(m.Topics), func(a, b admin.MapTopic) int { return cmp.Compare(publisher(a), publisher(b)) }) {
		link(1, "topic", t.Topic, "", i)
		for _, p := range t.Publishers {
			link(0, "service", p.Service, "", i)
		}
		for _, h := range t.Handlers {
			link(2, "handler", h.Handler, h.Service, i)
		}
	}
	room := max(len(columns[0]), len(columns[1]), len(columns[2])) * rowPitch
	for c, column := range columns {
		for i, b := range column {
			b.X, b.Y = c*columnPitch, headingRoom+room*(2*i+1)/(2*len(column))
		}
	}
	for _, b := range slices.Concat(columns[0], columns[2]) {
		for _, topic := range b.topics {
			from, to := b, columns[1][topic]
			if from.X > to.X {
				from, to = to, from
			}
			middle := (from.X + boxWidth + to.X) / 2
			d.Paths = append(d.Paths, fmt.Sprintf("M%d %d C%d %[2]d %[3]d %d %d %[4]d m-7 -4 l7 4 l-7 4", from.X+boxWidth, from.Y, middle, to.Y, to.X))
		}
	}
	d.Height, d.Boxes = headingRoom+room, slices.Concat(columns[:]...)
	return d
}
