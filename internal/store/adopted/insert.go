package adopted

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

// ColumnsKey is where a schedule's job has the values of further columns, as text by name.
const ColumnsKey = "columns"

type insertable struct {
	Name, Type string
	// Unfilled means that an insert which leaves it out gets no value in it.
	Unfilled, NotNull bool
}

// InsertSQL returns an INSERT that makes a waiting row of a schedule's job for each
// row of source. It takes the job as @job, and returns each row's id and whether it is in the queue.
func (t *Table) InsertSQL(ctx context.Context, job []byte, source string) (string, error) {
	if t.m.Watch {
		return "", t.unfit("it is only watched")
	}
	l, err := t.readLayout(ctx)
	if err != nil {
		return "", err
	}
	if l.displaced != "" {
		return "", t.unfit("%s", l.displaced)
	}
	found, err := store.Rows(ctx, t.SQL.Bind("insertable columns", nil, nil), pgx.RowToStructByPos[insertable])
	if err != nil {
		return "", err
	}
	columns := map[string]insertable{}
	for _, c := range found {
		columns[c.Name] = c
	}
	values, err := t.givenValues(job, columns)
	if err != nil {
		return "", err
	}
	t.addQueueValues(values, columns)

	var names, selected []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		names = append(names, mapping.Quote(name))
		selected = append(selected, values[name])
	}
	into := t.m.Table.SQL()
	if len(names) > 0 {
		into += " (" + strings.Join(names, ", ") + ")"
	}
	// The job is named even if no column takes a part of it, since an argument must be used.
	return `INSERT INTO ` + into + ` SELECT ` + strings.Join(selected, ", ") + ` FROM ` + source + ` WHERE @job::jsonb IS NOT NULL
		RETURNING ` + mapping.Quote(t.m.ID) + `::text AS cq_id,
			coalesce(` + t.m.ScopeSQL() + ` AND ` + t.m.Status.ReadySQL() + `, false) AS cq_queued`, nil
}

func (t *Table) unfit(format string, args ...any) error {
	return store.Unfit("a schedule cannot insert into %s: %s", t.m.Table, fmt.Sprintf(format, args...))
}

// givenValues returns, by column, the SQL for each part of the job.
func (t *Table) givenValues(job []byte, columns map[string]insertable) (map[string]string, error) {
	var parts map[string]json.RawMessage
	if err := json.Unmarshal(job, &parts); err != nil {
		return nil, err
	}
	values := map[string]string{}
	mapped := map[string]string{"kind": t.m.Kind, "priority": t.m.Priority, "max_attempts": t.m.MaxAttempts, "group_key": t.m.Group}
	for _, key := range slices.Sorted(maps.Keys(parts)) {
		column := mapped[key]
		switch {
		case key == "max_attempts" && t.m.AttemptsLeft != "":
			values[t.m.AttemptsLeft] = mapping.Literal(string(parts[key]))
		case column != "":
			text := string(parts[key])
			_ = json.Unmarshal(parts[key], &text) // A number stays as it is.
			values[column] = mapping.Literal(strings.TrimSpace(text))
		case !slices.Contains([]string{"kind", "queue", "payload", ColumnsKey}, key):
			return nil, t.unfit("it has no column for --%s", strings.NewReplacer("group_key", "group", "_", "-").Replace(key))
		}
	}

	const payload = `coalesce(@job::jsonb -> 'payload', '{}')`
	switch t.m.PayloadFormat {
	case mapping.PayloadJSON:
		values[t.m.Payload] = payload
	case mapping.PayloadText:
		values[t.m.Payload] = payload + ` #>> '{}'`
	case mapping.PayloadBytes:
		values[t.m.Payload] = `convert_to(` + payload + ` #>> '{}', 'UTF8')`
	case mapping.PayloadRow:
		var fields map[string]json.RawMessage
		if parts["payload"] != nil && json.Unmarshal(parts["payload"], &fields) != nil {
			return nil, t.unfit("the whole row is its payload, so PAYLOAD must be an object of columns")
		}
		for name := range fields {
			values[name] = fmt.Sprintf(`(SELECT * FROM jsonb_to_record(%s) AS cq_field (%s %s))`,
				payload, mapping.Quote(name), columns[name].Type)
		}
	}
	var further map[string]string
	if parts[ColumnsKey] != nil {
		if err := json.Unmarshal(parts[ColumnsKey], &further); err != nil {
			return nil, err
		}
	}
	for name, value := range further {
		values[name] = mapping.Literal(value)
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if _, exists := columns[name]; !exists {
			return nil, t.unfit("it has no column %.63q", name)
		}
	}
	return values, nil
}

// addQueueValues makes the row wait, and fills what the mapping understands and no default does.
func (t *Table) addQueueValues(values map[string]string, columns map[string]insertable) {
	m := t.m
	add := func(name, value string, wanted bool) {
		if _, given := values[name]; name != "" && wanted && !given {
			values[name] = value
		}
	}
	add(m.Status.Column, m.Status.ReadyValue(), true)
	add(m.RunAt, m.RunAtUnit.ValueSQL("now()"), true)
	add(m.CreatedAt, "now()", columns[m.CreatedAt].Unfilled)
	add(m.UpdatedAt, "now()", columns[m.UpdatedAt].Unfilled)
	for _, name := range []string{m.Attempts, m.Priority} {
		add(name, "0", columns[name].Unfilled && columns[name].NotNull)
	}
	add(m.ID, "gen_random_uuid()", columns[m.ID].Unfilled && slices.Contains([]string{"uuid", "text", "character varying"}, m.IDType))
}
