package survey

import (
	"fmt"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
)

// NamedZone returns the IANA zone that name means, in any letter case, or nothing. It is UTC for any zone that is that
// the whole year round. PostgreSQL would also take an offset such as +02, but reads its sign the POSIX way round.
func (r *Reader) NamedZone(name string) string {
	zone, err := query[string](r, "", `
		SELECT CASE WHEN bool_and(t AT TIME ZONE name = t AT TIME ZONE 'UTC') THEN 'UTC' ELSE coalesce(min(name), '') END
		FROM pg_timezone_names, generate_series(now(), now() + interval '1 year', interval '1 month') t
		WHERE lower(name) = lower($1)`, name)
	r.Fail(err)
	return zone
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
