package store

import (
	"cmp"
	"errors"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const urlForm = "write postgres://USER:PASSWORD@HOST:5432/DATABASE, with special characters in the password percent-encoded"

var (
	// As libpq, JDBC, SQLAlchemy, Django, Ecto and PHP write it.
	scheme   = regexp.MustCompile(`(?i)^(jdbc:)?(postgres|postgresql|postgis|pgsql|ecto)(\+\w+)?://`)
	userinfo = regexp.MustCompile(`^[^/@]*@`)

	hostName      = regexp.MustCompile(`^(/[^=]*|[\pL\d_.:%-]*)$`)
	parameterName = regexp.MustCompile(`^[A-Za-z_][\w.]*$`)
	// A name or a value that has swallowed the rest of a connection string.
	swallowed = regexp.MustCompile(`(?i)://|(password|pwd)\s*=`)
)

// foreignParameters are other drivers', in lower case. Each has its name in
// libpq, or none if it only tunes that driver.
var foreignParameters = map[string]string{
	"applicationname": "application_name", "ssl": "sslmode",
	"schema": "", "pgbouncer": "", "connection_limit": "", "pool_timeout": "", "socket_timeout": "", "statement_cache_size": "",
	"currentschema": "", "preparethreshold": "", "prepared_statement_cache_size": "", "prepared_statements": "",
	"pool": "", "pool_size": "", "encoding": "", "charset": "", "serverversion": "", "supa": "", "uselibpqcompat": "",
	"pool_mode": "", "prepare": "", "idle_timeout": "", "max_connection_lifetime": "", "max_idle_connection_lifetime": "",
}

// parseURL reads a URL or a connection string. What does not parse as it was
// meant would send the password as a host, a database or a parameter, and then
// into logs. So it is refused before connecting, and no error quotes it.
func parseURL(typed string) (*pgxpool.Config, error) {
	typed = strings.TrimSpace(strings.TrimPrefix(typed, "\uFEFF"))
	for _, quote := range []string{`"`, `'`} {
		if len(typed) > 1 && strings.HasPrefix(typed, quote) && strings.HasSuffix(typed, quote) {
			typed = strings.TrimSpace(typed[1 : len(typed)-1])
		}
	}
	if typed == "" {
		return nil, errors.New("CANARYQ_DATABASE_URL is not set: " + urlForm)
	}
	prefix := scheme.FindString(typed)
	if prefix != "" {
		typed = "postgres://" + translateParameters(typed[len(prefix):])
	}
	config, err := pgxpool.ParseConfig(typed)
	if err != nil || !parsedAsMeant(&config.ConnConfig.Config) {
		return nil, errors.New("CANARYQ_DATABASE_URL is malformed or names a file that is missing: " + urlForm)
	}
	if !strings.Contains(typed, "pool_max_conns") {
		config.MaxConns = defaultConnections
	}
	return config, nil
}

func translateParameters(rest string) string {
	// As in libpq, a "?" before the "@" is part of the password.
	login := userinfo.FindString(rest)
	address, query, _ := strings.Cut(rest[len(login):], "?")
	address = login + address
	var kept []string
	for pair := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(pair, "=")
		ours, foreign := foreignParameters[strings.ToLower(name)]
		switch {
		case pair == "", foreign && ours == "":
		case ours == "sslmode", name == "sslmode":
			// The drivers that write ssl=true check the certificate.
			modes := map[string]string{"true": "verify-full", "false": "disable", "no-verify": "require"}
			kept = append(kept, "sslmode="+cmp.Or(modes[value], value))
		case pair == "sslaccept=strict":
			kept = append(kept, "sslmode=verify-full")
		case pair == "sslaccept=accept_invalid_certs":
		case foreign:
			kept = append(kept, ours+"="+value)
		default:
			kept = append(kept, pair)
		}
	}
	if len(kept) == 0 {
		return address
	}
	return address + "?" + strings.Join(kept, "&")
}

func parsedAsMeant(c *pgconn.Config) bool {
	hosts := []string{c.Host}
	for _, fallback := range c.Fallbacks {
		hosts = append(hosts, fallback.Host)
	}
	for name, value := range c.RuntimeParams {
		if !parameterName.MatchString(name) || swallowed.MatchString(value) {
			return false
		}
	}
	return !slices.ContainsFunc(hosts, func(host string) bool { return !hostName.MatchString(host) }) &&
		!strings.Contains(c.Database, "@") && !swallowed.MatchString(c.Database+" "+c.User)
}

// IsUnverified reports whether the URL asks another machine for TLS, and would take it from anyone or do without.
func (db *DB) IsUnverified() bool {
	config := db.pool.Config().ConnConfig
	ways := append([]*pgconn.FallbackConfig{{Host: config.Host, TLSConfig: config.TLSConfig}}, config.Fallbacks...)
	return slices.ContainsFunc(ways, func(way *pgconn.FallbackConfig) bool {
		isLocal := way.Host == "localhost" || net.ParseIP(way.Host).IsLoopback()
		// For verify-ca, pgx skips the usual verification and does its own.
		return !isLocal && way.TLSConfig != nil && way.TLSConfig.InsecureSkipVerify && way.TLSConfig.VerifyPeerCertificate == nil
	})
}
