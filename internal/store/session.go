package store

import (
	"context"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"golang.org/x/text/encoding/charmap"
)

const encodingKey = "canaryq.encoding"

func (db *DB) afterConnect(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, ReplyTimeout)
	defer cancel()
	conn.TypeMap().RegisterType(&pgtype.Type{
		Name: "timestamptz", OID: pgtype.TimestamptzOID, Codec: boundedTimes{&pgtype.TimestamptzCodec{ScanLocation: time.UTC}},
	})
	var role, encoding string
	err := conn.QueryRow(ctx, `SELECT current_user, current_setting('server_encoding') FROM set_config('role', NULL, true)`).
		Scan(&role, &encoding)
	if err != nil {
		return err
	}
	db.role.Store(&role)
	conn.PgConn().CustomData()[encodingKey] = encoding
	return nil
}

// Messages, as one of [Args], is text for people to read: never a
// job's data. Characters that the database's encoding lacks become "?", where
// PostgreSQL would refuse the whole statement.
type Messages []string

// A Message is one of [Messages].
type Message string

var charmaps = map[string]*charmap.Charmap{"LATIN1": charmap.ISO8859_1, "LATIN9": charmap.ISO8859_15, "WIN1252": charmap.Windows1252}

func storable(conn *pgx.Conn, message string) string {
	encoding, _ := conn.PgConn().CustomData()[encodingKey].(string)
	if encoding == "UTF8" || encoding == "SQL_ASCII" {
		return message
	}
	known := charmaps[encoding]
	return strings.Map(func(r rune) rune {
		if r < utf8.RuneSelf {
			return r
		}
		if known != nil {
			if _, ok := known.EncodeRune(r); ok {
				return r
			}
		}
		return '?'
	}, jsonEscapes.Replace(message))
}

// jsonEscapes are the characters beyond ASCII that encoding/json writes as escapes, which jsonb would decode and refuse.
var jsonEscapes = strings.NewReplacer(`\u2028`, `\u003f`, `\u2029`, `\u003f`, `\ufffd`, `\u003f`)

// PostgreSQL stores times that JSON cannot carry, and one such row would fail a
// whole listing or verdict. They are read as the nearest time that it can.
var (
	earliestTime = time.Date(1, 1, 2, 0, 0, 0, 0, time.UTC) // A day earlier is Go's zero time.
	latestTime   = time.Date(9999, 12, 31, 23, 59, 59, 999999000, time.UTC)
)

type boundedTimes struct{ *pgtype.TimestamptzCodec }

func (c boundedTimes) PlanScan(m *pgtype.Map, oid uint32, format int16, target any) pgtype.ScanPlan {
	plan := c.TimestamptzCodec.PlanScan(m, oid, format, target)
	if plan != nil {
		return boundedScan{plan}
	}
	return nil
}

type boundedScan struct{ pgtype.ScanPlan }

func (p boundedScan) Scan(src []byte, target any) error {
	var at pgtype.Timestamptz
	if err := p.ScanPlan.Scan(src, &at); err != nil {
		return err
	}
	_, holdsInfinity := target.(*pgtype.Timestamptz)
	switch {
	case !at.Valid, at.InfinityModifier != pgtype.Finite && holdsInfinity:
	case at.InfinityModifier == pgtype.Infinity, at.Time.After(latestTime):
		at = pgtype.Timestamptz{Time: latestTime, Valid: true}
	case at.InfinityModifier == pgtype.NegativeInfinity, at.Time.Before(earliestTime):
		at = pgtype.Timestamptz{Time: earliestTime, Valid: true}
	}
	return target.(pgtype.TimestamptzScanner).ScanTimestamptz(at) //nolint:forcetypeassert // The codec plans for no other.
}
