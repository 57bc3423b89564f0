package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/queue"
)

// A read is a path or a command, a part of its right answer, and the bare SQL for the same facts.
type read struct{ call, answer, floor string }

// reads times the console, the API and the commands that read, on a small database and a large one.
func (l *lab) reads() {
	l.site(1000, 5).timeReads("small", 5)
	l.site(*largeSite, 100).timeReads("large", 100)
}

func (d *database) timeReads(size string, queues int) {
	u := d.user(d.workerURL())
	url, stop := u.serve()
	defer stop()
	bare := d.bareServer()
	defer bare.Close()
	// Any change empties the console's cache.
	forget := func() { d.request(url+"/queues/quiet/limits/remove", []byte{}) }
	pages, commands := d.readsOfSite(queues)
	for _, r := range pages {
		d.beside(size+" GET "+r.call, forget, func() { expect(r.call, d.request(url+r.call, nil), r.answer) }, func() { d.request(bare.URL, nil, "Sql", r.floor) })
	}
	timeCommand := func(size string, r read) {
		d.beside(size+" canaryq "+r.call, nil,
			func() { expect(r.call, u.run(nil, u.canaryq, strings.Fields(r.call)...), r.answer) }, func() { u.run(nil, u.bareQuery, r.floor) })
	}
	for _, r := range commands {
		timeCommand(size, r)
	}
	d.exec(`DROP POLICY IF EXISTS p ON canaryq.jobs; CREATE POLICY p ON canaryq.jobs USING (true); ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY`)
	timeCommand(size+", with a policy,", commands[0])
	timeCommand(size+", with a policy,", read{"check --queue empty", "is idle", `SELECT ` + countsSQL("'empty'")})
	d.exec(`ALTER TABLE canaryq.jobs DISABLE ROW LEVEL SECURITY`)
	if wanted(size + " canaryq status") {
		defer canaryq().start(d, 0, defaultSlots).stop()
		d.awaitIdle(queueName)
		d.sleep(time.Second)
		timeCommand(size, read{"status", "is idle", `SELECT verdict FROM canaryq.workers WHERE queue = 'default'`})
	}
}

func (d *database) readsOfSite(queues int) (pages, commands []read) {
	last := strconv.Itoa(d.count(`SELECT max(id) FROM canaryq.jobs`))
	dead := strconv.Itoa(d.count(`SELECT id FROM canaryq.jobs WHERE queue = 'mail' AND state = 'dead' AND kind = 'kind1' ORDER BY finished_at LIMIT 1`))
	job := func(id string) string { return `SELECT * FROM canaryq.jobs WHERE id = ` + id }
	place := `SELECT (` + firstSQL("count(*)", `queue = 'mail' AND state = 'ready' ORDER BY priority DESC, run_at, id`, store.LongestLine) + `), * FROM canaryq.jobs WHERE id = ` + last
	list := func(where, order string) string {
		return `SELECT * FROM canaryq.jobs WHERE ` + where + ` ORDER BY ` + order + ` LIMIT 50`
	}
	// No index has a state's jobs by id, so all of them are read.
	listAll := func(where string) string {
		return `SELECT * FROM canaryq.jobs WHERE id = ANY (ARRAY(SELECT id FROM canaryq.jobs WHERE ` + where + ` ORDER BY id + 0 DESC LIMIT 50))`
	}
	every := `SELECT ` + countsSQL("q") + ` FROM (SELECT 'team' || generate_series(0, ` + strconv.Itoa(queues-4) + `) UNION VALUES ('mail'), ('agents'), ('quiet')) names (q)`
	one := func(name string) string { return `SELECT ` + countsSQL("'"+name+"'") }
	// A console's list has the count of each state above it, and looks through no more jobs than those.
	tab := func(name, rows string) string {
		return `SELECT ARRAY(SELECT j FROM (` + rows + `) j), ` + countsSQL("'"+name+"'")
	}
	var nothing []string
	for _, state := range statesInOrder {
		nothing = append(nothing, `(`+firstSQL("count(*) FILTER (WHERE kind = 'none')", `queue = 'mail' AND state = `+state, queue.CountLimit)+`)`)
	}
	const mailDone, mailDead = `queue = 'mail' AND state = 'done'`, `queue = 'mail' AND state = 'dead'`
	const anyTime = ` AND finished_at BETWEEN (SELECT '-infinity'::timestamptz) AND (SELECT 'infinity'::timestamptz)` // Makes the planner take the index.
	return []read{
			{"/", "team1", every},
			{"/queues/mail", "stand-in", one("mail")},
			{"/queues/agents?over=day", "customer1", one("agents") + `, ARRAY(SELECT count(*) FROM (SELECT group_key FROM canaryq.jobs
				WHERE queue = 'agents' AND group_key IS NOT NULL AND state = ANY ('{ready,scheduled,waiting}') ORDER BY 1 LIMIT 200000) j GROUP BY group_key)`},
			{"/jobs?queue=mail", last, tab("mail", list(`queue = 'mail'`, "id DESC"))},
			{"/jobs?queue=mail&state=done", "kind1", tab("mail", list(mailDone, "finished_at DESC"))},
			{"/jobs?queue=mail&state=failures", "HTTP 50", tab("mail", `SELECT kind, left(errors -> -1 ->> 'error', 8), count(*) FROM (
				SELECT * FROM canaryq.jobs WHERE `+mailDead+` ORDER BY finished_at DESC LIMIT 2000) j GROUP BY 1, 2`)},
			{"/jobs?queue=mail&state=ready", "kind1", tab("mail", list(`queue = 'mail' AND state = 'ready'`, "priority DESC, run_at, id"))},
			{"/jobs?queue=mail&kind=none", "none", `SELECT ` + strings.Join(nothing, ", ")},
			{"/jobs/" + last, "in line", place},
			{"/audit", "canaryq.jobs", policiesSQL + ` WHERE c.oid = 'canaryq.jobs'::regclass`},
			{"/jobs?queue=quiet", "kind1", tab("quiet", listAll(`queue = 'quiet' AND state = 'done'`))},
			{"/jobs?queue=team1", "kind1", tab("team1", list(`queue = 'team1' AND state = 'ready'`, "priority DESC, run_at, id"))},
			{"/jobs?queue=agents&group=customer7", "customer7", tab("agents", list(`queue = 'agents' AND group_key = 'customer7' AND state = 'ready'`, "id + 0 DESC"))},
			{"/jobs?queue=mail&state=dead&kind=kind1&like=" + dead, "HTTP 50", tab("mail", `SELECT * FROM (`+firstSQL("*", mailDead+` ORDER BY finished_at DESC`, queue.CountLimit)+`) j
				WHERE kind = 'kind1' AND errors -> -1 ->> 'error' LIKE 'HTTP 501%' LIMIT 50`)},
			{"/jobs/" + dead, "HTTP 50", job(dead)},
			{"/confirm?queue=mail&state=dead&all=retry", "etry", `SELECT count(*) FROM canaryq.jobs WHERE ` + mailDead},
			{"/queues/quiet/incidents/past", "It is over.", `SELECT * FROM canaryq.incidents WHERE queue = 'quiet'`},
			{"/v1/queues", "team1", every},
			{"/v1/queues/mail", "working", one("mail")},
			{"/v1/jobs", last, list("true", "id DESC")},
			{"/v1/jobs?queue=quiet", "kind1", listAll(`queue = 'quiet' AND state = 'done'`)},
			{"/v1/jobs?queue=team1", "kind1", listAll(`queue = 'team1' AND (state = 'done' OR state = 'ready' OR state = 'scheduled' OR state = 'dead')`)},
			{"/v1/jobs?state=dead", "kind1", listAll(`state = 'dead'` + anyTime)},
			{"/v1/jobs?queue=mail&state=done", "kind1", listAll(mailDone + anyTime)},
			{"/v1/jobs?queue=mail&kind=none", `"jobs":[]`, listAll(`queue = 'mail' AND kind = 'none'`)},
			{"/v1/jobs/" + dead, "HTTP 50", job(dead)},
			{"/v1/jobs/" + last + "/why", "in line", place},
		}, []read{
			{"queues", "team1", every},
			{"--version", "canaryq", `SELECT 1`},
			{"why " + last, "in line", place},
			{"why " + dead, "HTTP 50", job(dead)},
			{"jobs list --queue mail", last, list(`queue = 'mail'`, "id DESC")},
			{"jobs list --queue mail --state dead", "HTTP 50", listAll(mailDead + anyTime)},
			{"jobs show " + dead, "HTTP 50", job(dead)},
		}
}

func firstSQL(aggregate, where string, limit int) string {
	return fmt.Sprintf(`SELECT %s FROM (SELECT * FROM canaryq.jobs WHERE %s LIMIT %d) j`, aggregate, where, limit)
}

// The orders hold the planner to the indexes.
var statesInOrder = []string{"'ready' ORDER BY priority DESC, run_at, id", "'scheduled' ORDER BY run_at", "'done' ORDER BY finished_at", "'dead' ORDER BY finished_at"}

// countsSQL counts each state as far as canaryq does.
func countsSQL(name string) string {
	var counts []string
	for _, state := range statesInOrder {
		counts = append(counts, `(`+firstSQL("count(*)", `queue = `+name+` AND state = `+state, queue.CountLimit)+`)`)
	}
	return strings.Join(counts, ", ")
}
