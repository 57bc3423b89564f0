package console

import (
	"bytes"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"

	"github.com/canaryq/canaryq/internal/server/access"
)

func parsePages() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(functions).ParseFS(files, "templates/shared/*.html"))
	names, _ := fs.Glob(files, "templates/*.html")
	pages := map[string]*template.Template{}
	for _, name := range names {
		pages[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return pages
}

// A page is what a handler has to show.
type page struct {
	Template, Title string
	Queue           string // Where a search by id looks.
	NoRefresh       bool
	View            any // Each template has its own type.
}

// A frame is a page with what every page has around it.
type frame struct {
	page
	Root, Self, Assets, Notice string
	Role                       access.Role
}

// MayChange reports whether the page offers its actions.
func (f frame) MayChange() bool { return f.Role.May(access.Change) }

// MayRead reports whether the page has payloads and errors.
func (f frame) MayRead() bool { return f.Role.May(access.ReadPayloads) }

func (c *console) render(w http.ResponseWriter, r *http.Request, status int, p page) {
	f := frame{page: p, Root: root(r), Self: self(r), Assets: c.assets, Notice: notice(r.URL.Query()), Role: access.From(r.Context())}
	var out bytes.Buffer
	if err := c.pages[p.Template].ExecuteTemplate(&out, "layout", f); err != nil {
		c.Logger.Error("cannot draw a page", "page", p.Template, "error", err)
		http.Error(w, "The page could not be drawn. The server's log says why.", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = out.WriteTo(w)
}
