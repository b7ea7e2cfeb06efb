package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// chartedRows are the comparisons that someone choosing an outbox looks for.
var chartedRows = []string{"drain", "debezium", "latency-debezium", "latency", "idle", "transact", "consume", "rabbitmq"}

// peers are drawn in grey.
var peers = []string{"stock", "limit", "debezium", "bare"}

// drawChart draws a panel of bars for each row, each panel on a scale of its own that starts at zero.
func drawChart(results []result) string {
	const width, margin, barLeft, barRoom, lineHeight = 760, 16, 240, 440, 22
	var body strings.Builder
	y := margin
	for _, r := range results {
		if !slices.Contains(chartedRows, r.Row) {
			continue
		}
		m, better, longest := r.headline(), "more", 0.0
		if m == p99 {
			better = "less"
		}
		for _, s := range r.allSeries() {
			longest = max(longest, s.median(m))
		}
		fmt.Fprintf(&body, `<text x="%d" y="%d"><tspan font-weight="bold">%s</tspan> (%s; %s is better)</text>`+"\n",
			margin, y+14, html.EscapeString(r.Title), m, better)
		y += lineHeight
		for _, s := range r.allSeries() {
			colour, length := "#1769aa", max(s.median(m)/longest*barRoom, 1)
			if slices.Contains(peers, s[0].Name) {
				colour = "#9aa3ab"
			}
			fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`, barLeft-8, y+13, html.EscapeString(s[0].Label))
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%.1f" height="16" fill="%s"/>`, barLeft, y, length, colour)
			fmt.Fprintf(&body, `<text x="%.1f" y="%d">%s</text>`+"\n", barLeft+length+6, y+13, figure(s.median(m)))
			y += lineHeight
		}
		y += margin
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" `+
		`font-family="sans-serif" font-size="13" fill="#1f2328">`+"\n"+
		`<title>Tailrace beside its peers: the medians of the benchmark</title>`+"\n"+
		`<rect width="100%%" height="100%%" fill="#fff"/>`+"\n%s</svg>\n", width, y, body.String())
}
