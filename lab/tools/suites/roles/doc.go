// Package roles tests Tailrace on PostgreSQL roles that have just the rights
// that "tailrace grants" prints.
package roles
