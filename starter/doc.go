// Package starter starts, signals and queries a queue from another service. It
// links Temporal's SDK and package queue, and needs no database.
//
// [Dial] connects by the TEMPORAL_ settings, and [New] names a queue:
//
//	temporal, err := starter.Dial(ctx)
//	mail := starter.New(temporal, "mail")
//
// [Queue.Status] says what state the queue is in, and why. A queue that is
// stopped or has no worker is a status, not an error:
//
//	status, err := mail.Status(ctx)
//
// [Queue.Pause], [Queue.Resume] and [Queue.Stop] give an order, and return the
// status once it has taken effect. [Queue.Incidents] lists past trouble, and
// [Queue.Ack] stops an open incident's escalation.
//
// To add jobs, use package jobs.
package starter
