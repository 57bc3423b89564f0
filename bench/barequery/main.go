// Command barequery is the floor of a command: it starts, connects, runs one statement and prints its rows.
package main

import (
	"context"
	"log"
	"os"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

func main() {
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, sql string) error {
	conn, err := pgconn.Connect(ctx, os.Getenv("CANARYQ_DATABASE_URL"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if strings.HasPrefix(sql, "COPY") {
		_, err = conn.CopyFrom(ctx, os.Stdin, sql)
	} else {
		_, err = conn.CopyTo(ctx, os.Stdout, "COPY ("+sql+") TO STDOUT")
	}
	return err
}
