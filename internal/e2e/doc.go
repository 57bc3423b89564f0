// Package e2e tests canaryq whole, as a user runs it, on real servers.
package e2e
