package cdc_test

import (
	"testing"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestScheduledEventsAreSentThoughTheStreamSaysNothingOfThem(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.DatabaseURL(t), testenv.FakeKafka(t))
	r.forward()
	r.awaitStream()
	r.Schedule("a", 1, 5)
	r.RequireDelivered()
}
