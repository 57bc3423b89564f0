package main

import (
	"testing"

	"github.com/canaryq/canaryq/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
