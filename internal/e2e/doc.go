// Package e2e tests canaryq whole, as a user runs it, on real servers.
//
// Each test has a site, which is one installation; the files site_*.go have its
// helpers. The files faults_*.go are the fault harness.
package e2e
