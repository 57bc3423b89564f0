package doctor

import (
	"fmt"
	"slices"

	"github.com/canaryq/canaryq/internal/store/mapping"
)

// OwnSchema is the schema that canaryq installs.
const OwnSchema = "canaryq"

var (
	// OwnJobs is canaryq's job table.
	OwnJobs = mapping.Relation{Schema: OwnSchema, Name: "jobs"}
	// Of canaryq's other tables, only this one may have policies.
	ownLeases = mapping.Relation{Schema: OwnSchema, Name: "leases"}
)

const (
	usingSchema command = "USAGE"
	executing   command = "EXECUTE"
)

// A Right is a privilege on a table or function of schema canaryq or, with no name, on the schema.
type Right struct {
	Privilege command
	Name      string
}

func rightsOn(privileges []command, names ...string) (rights []Right) {
	for _, name := range names {
		for _, privilege := range privileges {
			rights = append(rights, Right{privilege, name})
		}
	}
	return rights
}

func toCall(functions ...string) []Right { return rightsOn([]command{executing}, functions...) }

func toRead(tables ...string) []Right { return rightsOn([]command{selecting}, tables...) }

var (
	// BulkRights go together: whoever has the first can do nothing more with the others.
	BulkRights = toCall("enqueue_many", "enqueue_all", "stage_jobs", "enqueue_staged")

	// ProducerRights are a producer's, but for reading [ProducerColumns].
	ProducerRights = slices.Concat(
		[]Right{{Privilege: usingSchema}},
		toRead("schema_version", "compatibility"),
		toCall("enqueue", "finish", "cancel", "signal", "save_step"),
		BulkRights)

	// ProducerColumns let a producer follow a job. Errors are left out, as they may quote a payload.
	ProducerColumns = []string{
		"id", "queue", "kind", "state", "attempts", "created_at", "started_at", "finished_at", "result", "progress", "note",
	}

	// WorkerRights let a role work queues and run `serve`, and edit no mapping.
	WorkerRights = slices.Concat(
		ProducerRights,
		rightsOn([]command{selecting, updating, deleting}, "jobs"),
		toCall("census"),
		toRead("mappings", "dependencies", "steps", "events", "budgets"),
		rightsOn([]command{selecting, updating}, "runs"),
		rightsOn([]command{selecting, inserting}, "incident_events", "wakeups"),
		rightsOn([]command{selecting, inserting, updating, deleting},
			"pauses", "workers", "leases", "schedules", "stops", "registrations", "incidents", "troubles",
			"limits", "rates", "receipts", "totals", "idempotency_keys", "queue_settings"),
		toCall("settle", "tidy", "check_plans", "begin_claim", "choose", "set_limit", "remove_limit", "write_was_undone", "checked_request",
			"line_of", "first_of_key", "stopping_keys"),
		toCall("save_steps", "await", "correct", "add_events", "end_delivery", "wake", "drop_runs", "tidy_runs", "signal_row",
			"set_budget", "remove_budget", "rerun"))

	// Every release has given its workers these. It takes both, since a grant on all tables, or on all functions, makes no worker.
	workerMarks = []Right{{inserting, "workers"}, {executing, "write_was_undone"}}
)

// overloaded has the arguments of each function that shares its name with an older one during an upgrade.
var overloaded = map[string]string{"checked_request": "(canaryq.request)"}

// Grant returns the statement that gives a role the right.
func (r Right) Grant(role string) string {
	object := qualified(mapping.Relation{Schema: OwnSchema, Name: r.Name})
	switch r.Privilege {
	case usingSchema:
		object = "SCHEMA " + identifier(OwnSchema)
	case executing:
		object = "FUNCTION " + object + overloaded[r.Name]
	}
	return fmt.Sprintf("GRANT %s ON %s TO %s;", r.Privilege, object, identifier(role))
}

func (r Right) String() string {
	if r.Name == "" {
		return "USAGE of the schema"
	}
	return string(r.Privilege) + " on " + shown(r.Name)
}

// GrantFollowing returns the statement that lets a producer read [ProducerColumns].
func GrantFollowing(role string) string { return grant(selecting, ProducerColumns, OwnJobs, role) }
