// Package roles tests Tailrace on PostgreSQL roles that have just the privileges
// that "tailrace grants" prints.
package roles
