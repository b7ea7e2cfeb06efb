package cdc_test

import (
	"testing"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/forwarder/cdc"
	"github.com/tailrace-go/tailrace/lab/drill"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestAnOperatorResolvesFailuresAndSeesOutages(t *testing.T) {
	t.Parallel()
	kafka, proxy := testenv.ProxiedKafka(t)
	s := drill.OnKafka(t, kafka, config.Config{Source: config.SourceCDC}, app.WithCDC(cdc.New))
	s.BrokerOutage(proxy.Refuse, proxy.Heal)
	s.DatabaseOutage()
	testenv.Until(t, s.DB, `SELECT bool_or(active)`+ownSlots)
}
