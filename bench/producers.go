package main

import (
	"bytes"
	"crypto/rand"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/jobs"
)

// An order is a payload. One with 1,000 lines has about 100 kB.
type order struct {
	N     int         `json:"n"`
	Lines []orderLine `json:"lines,omitempty"`
}

type orderLine struct {
	SKU      string  `json:"sku"`
	Title    string  `json:"title"`
	Quantity int     `json:"quantity"`
	Price    float64 `json:"price"`
}

// A load is the jobs of one call. With options, each has a unique key, a group and a priority.
type load struct {
	what        string
	jobs, lines int
	options     bool
}

var loads = []load{
	{"1 tiny job", 1, 0, false}, {"1 job with options", 1, 0, true}, {"1 job of 100 kB", 1, 1000, false},
	{"10 tiny jobs", 10, 0, false}, {"10,000 tiny jobs", 10_000, 0, false}, {"10,000 jobs with options", 10_000, 0, true},
	{"30 jobs of 100 kB", 30, 1000, false},
}

// A shipment is a load in each form that some route takes, so that making it is not timed.
type shipment struct {
	requests []jobs.Request
	payloads [][]byte
	objects  [][]byte
	array    []byte
	// The floor has keys of its own.
	copySQL string
	csv     []byte
}

func (l load) pack() shipment {
	s := shipment{copySQL: `COPY canaryq.jobs (kind, payload) FROM STDIN (FORMAT csv)`}
	var table [][]string
	for n := range l.jobs {
		payload := order{N: n}
		for i := range l.lines {
			payload.Lines = append(payload.Lines, orderLine{rand.Text(), "An article of number " + strconv.Itoa(i), i % 5, float64(i) / 4})
		}
		request, encoded := jobs.Request{Kind: "order", Payload: payload}, must(json.Marshal(payload))
		row := []string{request.Kind, string(encoded)}
		if l.options {
			request.UniqueKey, request.Group, request.Priority = rand.Text(), "customer"+strconv.Itoa(n%100), 1
			s.copySQL = `COPY canaryq.jobs (kind, payload, unique_key, group_key, priority) FROM STDIN (FORMAT csv)`
			row = append(row, rand.Text(), request.Group, "1")
		}
		s.requests, s.payloads, s.objects = append(s.requests, request), append(s.payloads, encoded), append(s.objects, must(request.MarshalJSON()))
		table = append(table, row)
	}
	var written bytes.Buffer
	check(csv.NewWriter(&written).WriteAll(table))
	s.csv, s.array = written.Bytes(), fmt.Appendf(nil, "[%s]", bytes.Join(s.objects, []byte(",")))
	return s
}

func (s shipment) single() bool { return len(s.requests) == 1 }

// A route is a way to enqueue, and its floor.
type route struct {
	name        string
	call, floor func(shipment)
}

// producers times each way to enqueue, one call at a time, with no worker running.
func (l *lab) producers() {
	d := l.loaded(canaryq(), 0, noOp)
	defer d.drop()
	d.exec(`GRANT INSERT ON canaryq.jobs TO ` + workerRole) // For the floor of the command.
	u := d.user(d.workerURL())
	api, stop := u.serve()
	defer stop()
	bare := d.bareServer()
	defer bare.Close()
	inTx := func(do func(pgx.Tx, shipment)) func(shipment) {
		return func(s shipment) {
			check(pgx.BeginFunc(d.ctx, d.pool, func(tx pgx.Tx) error { do(tx, s); return nil }))
		}
	}
	post := func(s shipment, headers ...string) {
		if s.single() {
			s.array = s.objects[0]
		}
		d.request(api+"/v1/jobs", s.array, headers...)
	}
	barePost := func(s shipment) { d.request(bare.URL, s.csv, "Sql", s.copySQL) }
	for _, r := range []route{
		{"SQL", d.enqueueBySQL, d.insertBare},
		{"Go", func(s shipment) { d.enqueueByGo(d.pool, s) }, d.insertBare},
		{"Go in a transaction", inTx(func(tx pgx.Tx, s shipment) { d.enqueueByGo(tx, s) }), inTx(func(tx pgx.Tx, s shipment) { d.insertOn(tx.Conn(), s) })},
		{"canaryq enqueue", u.enqueueByCommand, func(s shipment) { u.run(s.csv, u.bareQuery, s.copySQL) }},
		{"POST /v1/jobs", func(s shipment) { post(s) }, barePost},
		{"POST /v1/jobs with an Idempotency-Key", func(s shipment) { post(s, "Idempotency-Key", rand.Text()) }, barePost},
	} {
		for _, load := range loads {
			var s shipment
			sent := 0
			d.exec(`TRUNCATE canaryq.jobs`)
			d.beside(r.name+": "+load.what, func() { s, sent = load.pack(), sent+2*load.jobs }, func() { r.call(s) }, func() { r.floor(s) })
			if stored := d.count(`SELECT count(*) FROM canaryq.jobs`); stored != sent {
				panic(fmt.Sprintf("%s stored %d jobs of %d", r.name, stored, sent))
			}
		}
	}
}

func (d *database) enqueueBySQL(s shipment) {
	switch first := s.requests[0]; {
	case !s.single():
		d.exec(`SELECT canaryq.enqueue_many($1)`, s.array)
	case first.UniqueKey != "":
		d.exec(`SELECT canaryq.enqueue($1, $2, unique_key => $3, group_key => $4, priority => 1)`, first.Kind, s.payloads[0], first.UniqueKey, first.Group)
	default:
		d.exec(`SELECT canaryq.enqueue($1, $2)`, first.Kind, s.payloads[0])
	}
}

func (d *database) enqueueByGo(db jobs.DB, s shipment) {
	if s.single() {
		must(jobs.Enqueue(d.ctx, db, s.requests[0]))
	} else {
		must(jobs.EnqueueMany(d.ctx, db, s.requests))
	}
}

func (u user) enqueueByCommand(s shipment) {
	switch first := s.requests[0]; {
	case !s.single():
		u.run(bytes.Join(s.objects, []byte("\n")), u.canaryq, "enqueue", "--file", "-")
	case first.UniqueKey != "":
		u.run(s.payloads[0], u.canaryq, strings.Fields("enqueue order - --priority 1 --unique-key "+first.UniqueKey+" --group "+first.Group)...)
	default:
		u.run(s.payloads[0], u.canaryq, "enqueue", first.Kind, "-")
	}
}

func (d *database) insertBare(s shipment) {
	conn := must(d.pool.Acquire(d.ctx))
	defer conn.Release()
	d.insertOn(conn.Conn(), s)
}

// insertOn checks nothing, looks for no twin and wakes no worker.
func (d *database) insertOn(conn *pgx.Conn, s shipment) {
	switch first := s.requests[0]; {
	case !s.single():
		must(conn.PgConn().CopyFrom(d.ctx, bytes.NewReader(s.csv), s.copySQL))
	case first.UniqueKey != "":
		must(conn.Exec(d.ctx, `INSERT INTO canaryq.jobs (kind, payload, unique_key, group_key, priority) VALUES ($1, $2, $3, $4, 1)`,
			first.Kind, s.payloads[0], first.UniqueKey+"-floor", first.Group))
	default:
		must(conn.Exec(d.ctx, `INSERT INTO canaryq.jobs (kind, payload) VALUES ($1, $2)`, first.Kind, s.payloads[0]))
	}
}
