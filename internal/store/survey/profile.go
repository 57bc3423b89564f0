package survey

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
)

// Stats sum up one column over some rows.
type Stats struct {
	Rows   int
	Filled int // Neither NULL nor blank. A number may be zero.

	Zero     int
	Min, Max float64

	Dated int // Texts that begin as an ISO date does.
	Epoch int // Texts that read as seconds or milliseconds since 1970.
	Clock int // Texts that read as a time of day.

	// The rest is for times. These include an epoch or an ISO date in text, the start
	// of a range, and a number such as 20300131.
	Future  int
	Earlier int // Well before the row was made.
}

// Plus returns the stats of both sets of rows.
func (s Stats) Plus(o Stats) Stats {
	switch {
	case s.Filled == 0:
		s.Min = o.Min
		s.Max = o.Max
	case o.Filled > 0:
		s.Min = min(s.Min, o.Min)
		s.Max = max(s.Max, o.Max)
	}
	s.Rows += o.Rows
	s.Filled += o.Filled
	s.Zero += o.Zero
	s.Dated += o.Dated
	s.Epoch += o.Epoch
	s.Clock += o.Clock
	s.Future += o.Future
	s.Earlier += o.Earlier
	return s
}

// Always reports whether there are rows, and each has a value.
func (s Stats) Always() bool { return s.Rows > 0 && s.Filled == s.Rows }

// Never reports whether there are rows, and none has a value.
func (s Stats) Never() bool { return s.Rows > 0 && s.Filled == 0 }

// A Group is the rows that agree in a request's Status, Tried and Excluded.
type Group struct {
	Status   *string
	Tried    bool
	Excluded bool
	Columns  map[string]Stats
}

// A ProfileRequest says how to read the rows. Its first five fields are SQL, and all but the first may be empty.
type ProfileRequest struct {
	Waiting string // The rows that are all read, however large the table.

	Scope, Status, Tried, Excluded string

	Created string                  // The column that says when a row was made.
	Times   map[string]mapping.Unit // The columns that hold times.
}

// Profile sums up every column, in one reading of the rows. It returns no value but numbers.
func (s *Survey) Profile(r ProfileRequest) []Group {
	var names, columns []string
	for _, c := range s.Table.Columns {
		names = append(names, mapping.Literal(c.Name))
		columns = append(columns, r.statsSQL(c))
	}
	return read[[]Group](s, `ARRAY(
		SELECT json_build_object('Status', cq_status, 'Tried', cq_tried, 'Excluded', cq_excluded, 'Columns',
			(SELECT json_object_agg(name, stats) FROM unnest(ARRAY[%s], cq_stats) pairs (name, stats)))
		FROM (SELECT (%s)::text AS cq_status, coalesce(%s, false) AS cq_tried, coalesce(%s, false) AS cq_excluded, ARRAY[%s] AS cq_stats
			FROM %s WHERE %s GROUP BY 1, 2, 3) cq_groups)`,
		strings.Join(names, ", "), cmp.Or(r.Status, "NULL"), cmp.Or(r.Tried, "NULL"), cmp.Or(r.Excluded, "NULL"),
		strings.Join(columns, ", "), s.rowsSQL(r.Waiting), cmp.Or(r.Scope, "true"))
}

// DayNumberSQL is today as a number such as 20300131, and LastDayNumber the highest that passes for a date.
const DayNumberSQL, LastDayNumber = "to_char(now(), 'YYYYMMDD')::integer", 21001231

// EpochTextSQL reads a text as seconds or milliseconds since 1970. It is NULL unless the text has 10 or 13 digits.
func EpochTextSQL(column string) string {
	return fmt.Sprintf(`CASE WHEN octet_length(%[1]s::text) <= 13 AND %[1]s::text COLLATE "C" ~ '^[0-9]{10}([0-9]{3})?$' `+
		`THEN to_timestamp(left(%[1]s::text, 10)::bigint) END`, column)
}

func (r ProfileRequest) statsSQL(c Column) string {
	name := mapping.Quote(c.Name)
	fields := []string{"'Rows', count(*)"}
	count := func(field, condition string) {
		fields = append(fields, "'"+field+"', count(*) FILTER (WHERE "+condition+")")
	}
	filled := name + " IS NOT NULL"
	unit, isTime := r.Times[c.Name]
	switch {
	case isTime:
		t := mapping.Time{Column: c.Name, Unit: unit}
		// A producer's clock may be a little ahead.
		count("Future", name+" > "+unit.ValueSQL("(now() + interval '5 seconds')"))
		if r.Created != "" {
			created := mapping.Time{Column: r.Created}.InstantSQL()
			count("Earlier", t.InstantSQL()+" < "+created+" - interval '1 minute'")
		}
	case c.Class == Integer:
		count("Zero", name+" = 0")
		count("Future", fmt.Sprintf("%s > %s AND %[1]s <= %[3]d", name, DayNumberSQL, LastDayNumber))
		fields = append(fields, "'Min', min("+name+"), 'Max', max("+name+")")
	case c.IsTimeRange():
		count("Future", "lower("+name+") > now() + interval '5 seconds'")
	case c.BaseType == "interval":
		count("Zero", name+" = interval '0'")
	case c.Class == Text:
		filled = "octet_length(" + name + "::text) > 0"
		// The bounds keep most telephone numbers out.
		count("Epoch", EpochTextSQL(name)+" BETWEEN now() - interval '20 years' AND now() + interval '2 years'")
		count("Clock", "CASE WHEN octet_length("+name+"::text) <= 8 THEN "+name+
			`::text COLLATE "C" ~ '^([01]?[0-9]|2[0-3])(:[0-5][0-9]){1,2}$' END`)
		dated := "CASE WHEN octet_length(" + name + "::text) BETWEEN 10 AND 40 THEN " +
			name + `::text COLLATE "C" ~ '^2\d{3}-\d\d-\d\d($|[T ]\d\d:)' END`
		count("Dated", dated)
		count("Future", EpochTextSQL(name)+" BETWEEN now() + interval '5 seconds' AND now() + interval '2 years' OR CASE WHEN "+dated+
			" THEN replace("+name+`::text COLLATE "C", 'T', ' ') > to_char(now() + interval '5 seconds', 'YYYY-MM-DD HH24:MI:SS') END`)
	case c.Class == JSON:
		filled = fmt.Sprintf(`CASE WHEN pg_column_size(%[1]s) < 32 THEN %[1]s::text NOT IN ('null', '{}', '[]') ELSE %s END`, name, filled)
	}
	count("Filled", filled)
	return "json_build_object(" + strings.Join(fields, ", ") + ")"
}

// A Magnitude says how many of a number's values would be a time near to now, in each unit.
type Magnitude struct {
	Positive int
	Within   map[mapping.Unit]int // From twenty years ago to five years ahead.
	Recent   map[mapping.Unit]int // Within a year of now.
}

// Magnitudes reads the named columns as numbers that may count from 1970. waiting is as in a [ProfileRequest].
func (s *Survey) Magnitudes(columns []string, waiting string) []Magnitude {
	if len(columns) == 0 {
		return nil
	}
	objects := make([]string, len(columns))
	for i, column := range columns {
		name := mapping.Quote(column)
		between := func(back, ahead string) string {
			var counts []string
			for _, unit := range mapping.EpochUnits() {
				counts = append(counts, fmt.Sprintf("'%s', count(*) FILTER (WHERE %s BETWEEN (SELECT %s) AND (SELECT %s))", unit, name,
					unit.ValueSQL("(now() - interval '"+back+"')"), unit.ValueSQL("(now() + interval '"+ahead+"')")))
			}
			return "json_build_object(" + strings.Join(counts, ", ") + ")"
		}
		objects[i] = "json_build_object('Positive', count(*) FILTER (WHERE " + name + " > 0), 'Within', " + between("20 years", "5 years") +
			", 'Recent', " + between("1 year", "1 year") + ")"
	}
	return read[[]Magnitude](s, `SELECT ARRAY[%s] FROM %s`, strings.Join(objects, ", "), s.rowsSQL(waiting))
}
