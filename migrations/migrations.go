// Package migrations embeds the SQL that makes the canaryq schema. A released
// file never changes; a change is a new file.
package migrations

import "embed"

// Files holds the migrations, numbered from 1. Each is a script that runs in a transaction.
//
//go:embed *.sql
var Files embed.FS

// Latest is the number of the last file: the version this binary works with.
const Latest = 4
