package store

import (
	"math/rand/v2"
	"strconv"
)

// NewLife returns the number for the lives that one claim begins. It is random,
// so that no other database repeats it.
func NewLife() int64 { return rand.Int64() }

// LifeName is a stored life as a job's Life.
func LifeName(life int64) string { return strconv.FormatInt(life, 36) }
