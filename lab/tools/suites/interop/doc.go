// Package interop tests Tailrace as services in other languages use it.
package interop
