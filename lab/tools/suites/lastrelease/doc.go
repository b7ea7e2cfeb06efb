// Package lastrelease tests this code against the last release, which it takes from
// the checkout's git history: a rolling upgrade of the order service under load, and
// the programs, commands and SQL of that release's manual.
//
// It compiles both releases, so its tests are behind the build tag "upgrade".
package lastrelease
