package main

import (
	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

// watchFlags adds the flags of adopt that only a watched table takes.
func watchFlags(*cobra.Command, *adopt.WatchOptions) {}

// watchRows shows each part of a watch beside the name of its flag.
func watchRows(w mapping.Watching) [][]string { return [][]string{{"lane", w.Lane}} }
