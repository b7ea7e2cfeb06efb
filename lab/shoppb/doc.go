// Package shoppb has the Protobuf messages of the tests.
package shoppb

//go:generate protoc --go_out=. --go_opt=paths=source_relative money.proto orders.proto
