// Package web has moved.
package web

import "github.com/tailrace-go/tailrace/internal/web"

// Handler has moved.
type Handler = web.Handler

// New has moved.
var New = web.New
