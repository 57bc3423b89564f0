package store

import (
	"math/rand/v2"
	"strconv"
)

// NewLife returns the number for the lives that one claim begins. It is random,
// so that no other database repeats it, and never zero.
func NewLife() int64 { return rand.Int64() | 1 }

// LifeName is a stored life as a job's Life. Zero is a life that began under schema version 1.
func LifeName(life int64) string {
	if life == 0 {
		return ""
	}
	return strconv.FormatInt(life, 36)
}
