package main

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheCheckPassesOnlyWholeAndOrderedArrivals(t *testing.T) {
	t.Parallel()
	w := workload{Name: "t", Events: 6, Keys: 2, Bytes: 64, Topics: 2}
	for name, c := range map[string]struct {
		order      []int
		changeLast func(*arrival)
		want       string
	}{
		"in order":             {order: []int{0, 1, 2, 3, 4, 5}},
		"keys apart":           {order: []int{1, 3, 5, 0, 2, 4}},
		"a repeat":             {order: []int{0, 2, 0, 2, 4, 1, 3, 5}},
		"nothing":              {want: "event 0 never arrived"},
		"the last is missing":  {order: []int{0, 1, 2, 3, 4}, want: "event 5 never arrived"},
		"one is missing":       {order: []int{0, 1, 3, 4, 5}, want: "event 4 arrived without event 2"},
		"a repeat fills in":    {order: []int{0, 1, 2, 3, 4, 3}, want: "event 5 never arrived"},
		"two are swapped":      {order: []int{0, 1, 4, 3, 2, 5}, want: "event 4 arrived without event 2"},
		"one was not sent":     {order: []int{0, 1, 2, 3, 4, 5, 6}, want: "never published"},
		"a payload is changed": {order: []int{0}, changeLast: func(a *arrival) { a.payload[40]++ }, want: "never published"},
		"a key is lost":        {order: []int{0}, changeLast: func(a *arrival) { a.key = "" }, want: "with key"},
		"a topic is wrong":     {order: []int{0}, changeLast: func(a *arrival) { a.topic = "t1" }, want: "on topic t1"},
		"a key is split":       {order: []int{0, 2}, changeLast: func(a *arrival) { a.partition = 1 }, want: "another partition"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLedger(w)
			var problems error
			for i, n := range c.order {
				a := arrival{topic: w.topic(n), key: w.key(n), payload: w.payload(n)}
				if c.changeLast != nil && i == len(c.order)-1 {
					c.changeLast(&a)
				}
				_, _, err := l.add(a)
				problems = errors.Join(problems, err)
			}
			if problems = errors.Join(problems, l.complete()); c.want == "" {
				require.NoError(t, problems)
			} else {
				require.ErrorContains(t, problems, c.want)
			}
		})
	}
}
