// Package upgrade tests that this release finishes the work that an earlier one
// left in a database, and that it runs on, or stops, when a later one migrates.
//
// Each file in testdata is a dump of one schema version, with every state in it.
// Those of released versions never change. To release a version, raise lastReleased
// and add its dump:
//
//	go -C lab/tools test ./suites/upgrade -record
package upgrade
