package console

import (
	"net/http"
	"net/url"
	"strings"
)

// root leads from the request's path back to the console's own.
func root(r *http.Request) string {
	return "./" + strings.Repeat("../", max(strings.Count(r.URL.EscapedPath(), "/")-1, 0))
}

// redirect does not use http.Redirect, which would make the address absolute.
func redirect(w http.ResponseWriter, r *http.Request, to string) {
	w.Header().Set("Location", root(r)+to)
	w.WriteHeader(http.StatusSeeOther)
}

// self is the request's address from the root, without the notice of an action's outcome.
func self(r *http.Request) string {
	query := r.URL.Query()
	query.Del("did")
	query.Del("n")
	return link(strings.TrimPrefix(r.URL.EscapedPath(), "/"), query)
}

func link(to string, query url.Values) string {
	if encoded := query.Encode(); encoded != "" {
		return to + "?" + encoded
	}
	return to
}

func queueLink(name string) string { return "queues/" + url.PathEscape(name) }

func incidentLink(name, key string) string {
	return queueLink(name) + "/incidents/" + url.PathEscape(key)
}

func jobLink(name, id string) string {
	return link("jobs/"+url.PathEscape(id), url.Values{"queue": {name}})
}

func stateLink(name, state string) string {
	return filter{Queue: name, Tab: state}.Link()
}

func listLink(name, kind, group string) string {
	return filter{Queue: name, Kind: kind, Group: group}.Link()
}

// ownPage returns an address that a form sent, if it stays within the console, and otherwise the first page's.
func ownPage(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || parsed.IsAbs() || parsed.Host != "" || strings.HasPrefix(parsed.Path, "/") ||
		strings.Contains("/"+parsed.Path+"/", "/../") || strings.Contains(address, `\`) {
		return ""
	}
	return link(parsed.EscapedPath(), parsed.Query())
}
