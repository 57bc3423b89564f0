// Package console is the web console. Its pages are rendered here and work without
// scripts, which only refresh them. Every link is relative, so any path prefix will do.
package console

import (
	"context"
	"crypto/rand"
	"embed"
	"html/template"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/server/access"
)

//go:embed templates static
var files embed.FS

const (
	pageLimit    = 30 * time.Second
	changeLimit  = 5 * time.Minute // Retrying every job that matches may rightly take long.
	maxFormBytes = 64 << 10
)

type console struct {
	*operate.Service
	workflows string // The address of the namespace's workflows in Temporal's web UI, if that is known.
	pages     map[string]*template.Template
	assets    string // Is new with each process, so that a browser may keep the static files for good.
	cache     cache
}

// Mount adds the console to mux, at / and below. public is how others reach it, or nil.
func Mount(mux *http.ServeMux, service *operate.Service, public *url.URL, workflows string) {
	c := &console{Service: service, workflows: workflows, pages: parsePages(), assets: rand.Text()}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /static/{file}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
		http.ServeFileFS(w, r, files, "static/"+path.Base(r.PathValue("file")))
	})
	routes.HandleFunc("GET /login", c.signInByLink)
	routes.HandleFunc("POST /login", c.signIn)
	routes.HandleFunc("POST /logout", c.signOut)

	routes.Handle("GET /{$}", c.shared(c.queuesPage))
	routes.Handle("GET /queues/{name}", c.shared(c.queuePage))
	routes.Handle("GET /queues/{name}/incidents/{key}", c.shared(c.incidentPage))
	routes.Handle("GET /jobs", c.shared(c.jobsPage))
	routes.Handle("GET /jobs/{id}", c.shared(c.jobPage))
	routes.Handle("GET /jobs/{id}/{part}", c.guard(access.ReadPayloads, pageLimit, c.download))
	routes.Handle("GET /find", c.guard(access.Look, pageLimit, c.find))
	routes.Handle("GET /audit", c.shared(c.auditPage))
	routes.Handle("GET /confirm", c.page(access.Change, c.confirmPage))

	routes.Handle("POST /repair", c.action(c.repair))
	routes.Handle("POST /queues/{name}/orders/{order}", c.action(c.order))
	routes.Handle("POST /queues/{name}/limits", c.action(c.setLimit))
	routes.Handle("POST /queues/{name}/limits/remove", c.action(c.removeLimit))
	routes.Handle("POST /queues/{name}/schedules/{schedule}/run", c.action(c.runSchedule))
	routes.Handle("/", c.page(access.Look, func(*http.Request) (page, error) {
		return page{}, refusal.Missing.Errorf("there is no such page")
	}))

	origins := http.NewCrossOriginProtection()
	if public != nil { // A proxy may have changed the Host header. The URL has been checked.
		_ = origins.AddTrustedOrigin(public.Scheme + "://" + public.Host)
	}
	mux.Handle("/", origins.Handler(http.MaxBytesHandler(routes, maxFormBytes)))
}

type problemView struct {
	Status  int
	Message string
}

// guard runs a handler for the roles that have a right, and shows its error as a page.
func (c *console) guard(right access.Right, limit time.Duration, handle func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		role := c.roleOf(r)
		if role == "" {
			c.askToSignIn(w, r, "")
			return
		}
		ctx, cancel := context.WithTimeout(access.With(r.Context(), role), limit)
		defer cancel()
		if r.Header.Get(timerHeader) != "" {
			ctx = context.WithValue(ctx, timerKey{}, true)
		}
		r = r.WithContext(ctx)
		err := refusal.Forbidden.Errorf("%s", role.Refusal(right))
		if role.May(right) {
			err = handle(w, r)
		}
		if err != nil {
			status, message := c.Explain(ctx, err)
			noRefresh := r.Method != http.MethodGet || status < http.StatusInternalServerError
			c.render(w, r, status, page{
				Template: "problem", Title: http.StatusText(status), NoRefresh: noRefresh, View: problemView{status, message},
			})
		}
	})
}

func (c *console) page(right access.Right, build func(*http.Request) (page, error)) http.Handler {
	return c.guard(right, pageLimit, func(w http.ResponseWriter, r *http.Request) error {
		p, err := build(r)
		if err == nil {
			c.render(w, r, http.StatusOK, p)
		}
		return err
	})
}

// shared is a page that is built once for all the browsers of a role.
func (c *console) shared(build func(*http.Request) (page, error)) http.Handler {
	return c.page(access.Look, func(r *http.Request) (page, error) {
		key := "page " + string(access.From(r.Context())) + " " + self(r)
		return cached(r.Context(), &c.cache, key, func(ctx context.Context) (page, error) { return build(r.WithContext(ctx)) })
	})
}

// action makes a change, and sends the browser to the page that says how it went.
func (c *console) action(change func(*http.Request) (next string, err error)) http.Handler {
	return c.guard(access.Change, changeLimit, func(w http.ResponseWriter, r *http.Request) error {
		if err := r.ParseForm(); err != nil {
			return refusal.Malformed.Errorf("the form cannot be read: %s", err)
		}
		next, err := change(r)
		c.cache.clear()
		if err == nil {
			redirect(w, r, next)
		}
		return err
	})
}

// field reads a value of a form or a query as it was typed.
func field(values url.Values, name string) string { return strings.TrimSpace(values.Get(name)) }
