// Command gorm adds a user and enqueues a job in one GORM transaction. It is a
// module of its own, so that canaryq does not depend on GORM:
//
//	go -C examples/gorm run .
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/canaryq/canaryq/jobs"
)

// A User is the application's own model.
type User struct {
	ID    int64
	Email string
}

var welcome = jobs.Kind[welcomeArgs]("welcome")

type welcomeArgs struct {
	User int64 `json:"user"`
}

func signUp(ctx context.Context, db *gorm.DB, email string) (job string, err error) {
	err = db.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
		user := User{Email: email}
		if err := tx.Create(&user).Error; err != nil {
			return err
		}
		request := welcome.Request(welcomeArgs{User: user.ID})
		request.Queue = os.Getenv("CANARYQ_QUEUE")
		job, err = jobs.Enqueue(ctx, jobs.SQL(tx.Statement.ConnPool), request)
		return err
	})
	return job, err
}

func main() {
	db, err := gorm.Open(postgres.Open(os.Getenv("CANARYQ_DATABASE_URL")))
	if err != nil {
		log.Fatal(err)
	}
	if err := db.AutoMigrate(&User{}); err != nil {
		log.Fatal(err)
	}
	job, err := signUp(context.Background(), db, "ada@example.com")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("enqueued job", job)
}
