// Package secured tests Tailrace on a PostgreSQL that wants TLS and a password.
package secured
