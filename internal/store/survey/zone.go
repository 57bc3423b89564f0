package survey

import (
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
)

// The setting that a role or a connection string gave this session says
// nothing of the application's, so the database's own comes first.
const homeZoneSQL = `
	SELECT coalesce(
		(SELECT split_part(setting, '=', 2) FROM pg_db_role_setting, unnest(setconfig) setting
		 WHERE lower(setting) LIKE 'timezone=%' AND setrole IN (0, (SELECT relowner FROM pg_class WHERE oid = $1::text::regclass))
		   AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
		 ORDER BY setrole DESC, setdatabase DESC LIMIT 1),
		(SELECT CASE WHEN source IN ('client', 'user', 'database user') THEN current_setting('log_timezone') ELSE reset_val END
		 FROM pg_settings WHERE name = 'TimeZone'))`

// HomeZone returns the zone in which the application's sessions most likely run.
func (s *Survey) HomeZone() string {
	zone, err := query[string](s.Reader, "", homeZoneSQL, s.Table.Relation.SQL())
	s.Fail(err)
	return zone
}

// NamedZone returns the IANA zone that name means, in any letter case, or nothing. PostgreSQL
// would also take an offset such as +02, but reads its sign the POSIX way round.
func (r *Reader) NamedZone(name string) (zone string) {
	const sql = `SELECT coalesce(min(name), '') FROM pg_catalog.pg_timezone_names WHERE lower(name) = lower($1)`
	r.Fail(r.DB.Tx(r.Context, func(tx pgx.Tx) error { return tx.QueryRow(r.Context, sql, name).Scan(&zone) }))
	return zone
}

// IsUTC reports whether a zone is UTC by another name, the whole year round.
func (r *Reader) IsUTC(zone string) bool {
	same, err := query[bool](r, "", `SELECT bool_and(t AT TIME ZONE $1 = t AT TIME ZONE 'UTC')
		FROM generate_series(now(), now() + interval '1 year', interval '1 month') t`, zone)
	r.Fail(err)
	return same
}

// Newest returns how long ago the latest time in these zone-less columns was, if they
// are in each zone. An age is negative for the future. There are none if they hold no time.
func (s *Survey) Newest(columns, zones []string) map[string]time.Duration {
	latest := xslices.Map(columns, func(name string) string {
		return fmt.Sprintf("max(%s) FILTER (WHERE %[1]s BETWEEN '2000-01-01' AND now() + interval '2 days')", mapping.Quote(name))
	})
	return read[map[string]time.Duration](s, `
		SELECT json_object_agg(zone, (extract(epoch FROM now() - latest AT TIME ZONE zone) * 1e9)::bigint)
		FROM (SELECT greatest(%s) FROM %s) newest (latest), unnest(ARRAY[%s]) zone WHERE latest IS NOT NULL`,
		strings.Join(latest, ", "), s.Table.Relation.SQL(), strings.Join(xslices.Map(zones, mapping.Literal), ", "))
}
