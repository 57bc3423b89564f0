package main

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/canaryq/canaryq/internal/devstack"
)

var (
	only   = flag.String("only", "", "of the calls that are timed beside a floor, only those that match this regular expression")
	binary = flag.String("canaryq", "", "the canaryq binary to time, in place of this tree's")
)

// A call is timed until it has taken enoughTime, within these numbers of runs.
const (
	fewestRuns, mostRuns = 3, 201
	enoughTime           = 400 * time.Millisecond
)

func wanted(what string) bool { return regexp.MustCompile(*only).MatchString(what) }

// beside times a call and its floor in turn, and notes their medians. before is not timed, and may be nil.
func (l *lab) beside(what string, before, call, floor func()) {
	if !wanted(what) {
		return
	}
	var calls, floors []time.Duration
	for began := time.Now(); len(calls) < fewestRuns || len(calls) < mostRuns && time.Since(began) < enoughTime; {
		if before != nil {
			before()
		}
		calls, floors = append(calls, timed(call)), append(floors, timed(floor))
	}
	took, least := milliseconds(percentile(calls, 50)), milliseconds(percentile(floors, 50))
	l.note("%-76s %8.2f ms, floor %8.2f ms, %5.1f times", what, took, least, took/least)
}

func timed(do func()) time.Duration {
	began := time.Now()
	do()
	return time.Since(began)
}

// program builds a package of the module in dir.
func (l *lab) program(dir, pkg string) string {
	path := filepath.Join(l.dir, filepath.Base(pkg))
	build := exec.CommandContext(l.ctx, "go", "build", "-o", path, pkg)
	build.Dir, build.Stderr = dir, os.Stderr
	check(build.Run())
	return path
}

const adminToken = "a-token-for-the-benchmark-alone"

// A user calls canaryq on one database, as one role.
type user struct {
	*database
	canaryq, bareQuery string
	env                []string
}

func (d *database) user(url string) user {
	u := user{database: d, canaryq: *binary, bareQuery: d.program(".", "./barequery"), env: []string{
		"CANARYQ_DATABASE_URL=" + url, "TEMPORAL_ADDRESS=" + d.temporal.Address(), "CANARYQ_ADMIN_TOKEN=" + adminToken,
	}}
	if u.canaryq == "" {
		u.canaryq = d.program("..", "./cmd/canaryq")
	}
	return u
}

// run returns what a program printed.
func (u user) run(input []byte, program string, args ...string) string {
	var printed, complaints bytes.Buffer
	cmd := exec.CommandContext(u.ctx, program, args...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = u.env, bytes.NewReader(input), &printed, &complaints
	if err := cmd.Run(); err != nil {
		panic(fmt.Sprint(args, ": ", err, ": ", complaints.String(), printed.String()))
	}
	return printed.String()
}

// expect keeps a quick wrong answer from counting.
func expect(what, answer, part string) {
	if !strings.Contains(answer, part) {
		panic(fmt.Sprintf("the answer to %s lacks %q: %.2000s", what, part, answer))
	}
}

// serve starts `canaryq serve`.
func (u user) serve() (url string, stop func()) {
	address := fmt.Sprint("127.0.0.1:", must(devstack.FreePort(0)))
	cmd := exec.Command(u.canaryq, "serve")
	cmd.Env = append([]string{"CANARYQ_API_ADDRESS=" + address}, u.env...)
	server := must(devstack.Spawn(cmd, syscall.SIGKILL))
	for url = "http://" + address; ; u.sleep(20 * time.Millisecond) {
		if reply, err := http.Get(url + "/readyz"); err == nil {
			check(reply.Body.Close())
			return url, func() { check(server.Stop(syscall.SIGTERM)) }
		}
		select {
		case <-server.Exited:
			panic("canaryq serve exited")
		default:
		}
	}
}

// bareServer is the floor of a request. It runs the statement in the header Sql, and answers with its rows.
func (d *database) bareServer() *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn := must(d.pool.Acquire(d.ctx))
		defer conn.Release()
		if sql := r.Header.Get("Sql"); r.Method == http.MethodPost {
			must(conn.Conn().PgConn().CopyFrom(d.ctx, r.Body, sql))
		} else {
			var rows bytes.Buffer
			must(conn.Conn().PgConn().CopyTo(d.ctx, &rows, "COPY ("+sql+") TO STDOUT"))
			must(rows.WriteTo(w))
		}
	}))
}

// request sends a GET, or with a body a POST, and returns the answer. headers are pairs of a name and a value.
func (l *lab) request(url string, body []byte, headers ...string) string {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	request := must(http.NewRequestWithContext(l.ctx, method, url, bytes.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+adminToken)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], strings.Join(strings.Fields(headers[i+1]), " "))
	}
	reply := must(http.DefaultTransport.RoundTrip(request))
	defer reply.Body.Close()
	answer := string(must(io.ReadAll(reply.Body)))
	if reply.StatusCode >= http.StatusBadRequest {
		panic(fmt.Sprint(url, ": ", cmp.Or(answer, reply.Status)))
	}
	return answer
}
