package survey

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
