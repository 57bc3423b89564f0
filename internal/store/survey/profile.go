package survey

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
)

// Stats sum up one column over some rows.
type Stats struct {
	Rows   int
	Filled int // Neither NULL nor blank. A number may be zero.

	Zero, Positive int
	Min, Max       float64
	// Numbers that read as a time since 1970: by [mapping.EpochUnits] from twenty years ago to five ahead, and within a year of now.
	Epochs [4]int
	Recent int

	Dated int // Texts that begin as an ISO date does.
	Epoch int // Texts that read as seconds or milliseconds since 1970.
	Clock int // Texts that read as a time of day.

	// The rest is for times. These include an epoch, an ISO date in text, the start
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
	s.Positive += o.Positive
	for i, n := range o.Epochs {
		s.Epochs[i] += n
	}
	s.Recent += o.Recent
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

// A Group is the rows that agree in a request's Scope, Status, Tried and Excluded.
type Group struct {
	InScope  bool
	Status   *string
	Tried    bool
	Excluded bool
	Columns  map[string]Stats
}

// A ProfileRequest says how to read the rows. Its first five fields are SQL, and all but the first may be empty.
type ProfileRequest struct {
	Waiting string // The rows that are all read, however large the table.

	Scope, Status, Tried, Excluded string

	Created string // The column that says when a row was made.
}

// Profile sums up every column, in one reading of the rows. It returns no value but numbers.
func (s *Survey) Profile(r ProfileRequest) []Group {
	var names, columns []string
	for _, c := range s.Table.Columns {
		names = append(names, mapping.Literal(c.Name))
		columns = append(columns, r.statsSQL(c))
	}
	return read[[]Group](s, `ARRAY(
		SELECT json_build_object('InScope', cq_ours, 'Status', cq_status, 'Tried', cq_tried, 'Excluded', cq_excluded, 'Columns',
			(SELECT json_object_agg(name, stats) FROM unnest(ARRAY[%s], cq_stats) pairs (name, stats)))
		FROM (SELECT (%s), (%s)::text, (%s), (%s), ARRAY[%s] FROM %s GROUP BY 1, 2, 3, 4)
			cq_groups (cq_ours, cq_status, cq_tried, cq_excluded, cq_stats))`,
		strings.Join(names, ", "), cmp.Or(r.Scope, "true"), cmp.Or(r.Status, "NULL"), cmp.Or(r.Tried, "false"), cmp.Or(r.Excluded, "false"),
		strings.Join(columns, ", "), s.rowsSQL(r.Waiting))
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
	count := func(field, condition string) { fields = append(fields, "'"+field+"', "+countSQL(condition)) }
	filled := name + " IS NOT NULL"
	switch {
	case c.Class == Timestamp || c.Class == Date:
		count("Future", name+" > now() + interval '5 seconds'") // A producer's clock may be a little ahead.
		if r.Created != "" {
			created := mapping.Time{Column: r.Created}.InstantSQL()
			count("Earlier", mapping.Time{Column: c.Name}.InstantSQL()+" < "+created+" - interval '1 minute'")
		}
	case c.IsNumeric():
		count("Zero", name+" = 0")
		count("Positive", name+" > 0")
		count("Recent", strings.Join(epochsSQL(name, "-1 year", "1 year"), " OR "))
		count("Future", strings.Join(epochsSQL(name, "5 seconds", "200 years"), " OR ")+
			fmt.Sprintf(" OR %s > %s AND %[1]s <= %[3]d", name, DayNumberSQL, LastDayNumber))
		fields = append(fields, "'Epochs', ARRAY["+strings.Join(xslices.Map(epochsSQL(name, "-20 years", "5 years"), countSQL), ", ")+"]")
		if c.Class == Integer {
			fields = append(fields, "'Min', min("+name+"), 'Max', max("+name+")")
		}
	case c.Class == TimeRange:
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

func countSQL(condition string) string { return "count(*) FILTER (WHERE " + condition + ")" }

// epochsSQL returns, for each unit, the condition that a number is a time between two intervals from now.
func epochsSQL(column, from, to string) []string {
	return xslices.Map(mapping.EpochUnits(), func(unit mapping.Unit) string {
		return fmt.Sprintf("%s BETWEEN (SELECT %s) AND (SELECT %s)",
			column, unit.ValueSQL("now() + interval '"+from+"'"), unit.ValueSQL("now() + interval '"+to+"'"))
	})
}
