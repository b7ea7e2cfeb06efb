// Package adopt tests the takeover of other libraries' outbox tables, inboxes and consumer
// groups. The suite interop does so with running services, by the manual's commands.
package adopt
