// Package install tests each way to get Tailrace, outside the checkout. It
// compiles the CLI afresh, so its test is behind the build tag "install".
package install
