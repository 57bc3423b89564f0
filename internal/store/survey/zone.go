package survey

import (
	"context"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/store/mapping"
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
func (s *Survey) HomeZone(ctx context.Context) (string, error) {
	return query[string](ctx, s, false, homeZoneSQL, s.Table.Relation.SQL())
}

// IsUTC reports whether a zone is UTC by another name, the whole year round.
func (s *Survey) IsUTC(ctx context.Context, zone string) (bool, error) {
	return query[bool](ctx, s, false, `SELECT bool_and(t AT TIME ZONE $1 = t AT TIME ZONE 'UTC')
		FROM generate_series(now(), now() + interval '1 year', interval '1 month') t`, zone)
}

// Newest returns how long ago the latest time in these zone-less columns was,
// if they are in a zone. It is negative for the future, and nil if they hold none.
func (s *Survey) Newest(ctx context.Context, columns []Column, zones ...string) ([]*time.Duration, error) {
	var latest, ages []string
	for _, c := range columns {
		name := mapping.Quote(c.Name)
		latest = append(latest, "max("+name+") FILTER (WHERE "+name+" BETWEEN '2000-01-01' AND now() + interval '2 days')")
	}
	for _, zone := range zones {
		ages = append(ages, "(extract(epoch FROM now() - cq_latest AT TIME ZONE "+mapping.Literal(zone)+") * 1e9)::bigint")
	}
	return read[[]*time.Duration](ctx, s, `SELECT to_json(ARRAY[%s]) FROM (SELECT greatest(%s) AS cq_latest FROM %s) cq_newest`,
		strings.Join(ages, ", "), strings.Join(latest, ", "), s.Table.Relation.SQL())
}
