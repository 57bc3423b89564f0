package mapping

import "regexp"

// A Unit says how a column holds a time.
type Unit string

// The units. All but the first two count from 1970.
const (
	Timestamp    Unit = ""
	Day          Unit = "date" // Due from its midnight.
	Seconds      Unit = "s"
	Milliseconds Unit = "ms"
	Microseconds Unit = "us"
	Nanoseconds  Unit = "ns"
)

// EpochUnits lists the units that count from 1970.
func EpochUnits() []Unit { return []Unit{Seconds, Milliseconds, Microseconds, Nanoseconds} }

// perSecond is empty unless the unit counts from 1970.
func (u Unit) perSecond() string {
	return map[Unit]string{Seconds: "1", Milliseconds: "1000", Microseconds: "1000000", Nanoseconds: "1000000000"}[u]
}

// ValueSQL turns a timestamptz into what a column of this unit is compared with
// and set to. Converting this way round keeps the column's index of use, and
// cannot fail on an odd value in one row.
func (u Unit) ValueSQL(instant string) string {
	if u.perSecond() == "" {
		return instant
	}
	return "floor(extract(epoch FROM " + instant + ") * " + u.perSecond() + ")::bigint"
}

// A Time is a column that holds a time.
type Time struct {
	Column string `json:"column"`
	Unit   Unit   `json:"unit,omitempty"`
}

// PastSQL picks the rows whose time has come.
func (t Time) PastSQL() string { return Quote(t.Column) + " <= " + t.Unit.ValueSQL("now()") }

// DueSQL picks the rows whose time has come, or that have none.
func (t Time) DueSQL() string { return "(" + Quote(t.Column) + " IS NULL OR " + t.PastSQL() + ")" }

// InstantSQL is the time as a timestamptz, or NULL unless it is between 1970 and 2250.
func (t Time) InstantSQL() string {
	column, per := Quote(t.Column), t.Unit.perSecond()
	if per == "" {
		return "CASE WHEN " + column + " BETWEEN '1970-01-02' AND '2250-01-01' THEN " + column + "::timestamptz END"
	}
	return "CASE WHEN " + column + " BETWEEN 1 AND 8835955200::bigint * " + per +
		" THEN to_timestamp(" + column + "::float8 / " + per + ") END"
}

var expiryName = regexp.MustCompile(
	`(?i)expir|deadline|valid_?(until|to|thr)|(\b|_)ttl|timeout|(delete|purge|retain|keep)_?(at|on|after|until)`)

// NamedForAnEnd reports whether a column's name says that something is over at
// its time. Waiting for that time would start each job when it is too late.
func NamedForAnEnd(column string) bool { return expiryName.MatchString(column) }
