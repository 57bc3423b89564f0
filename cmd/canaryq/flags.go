package main

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// wantsJSON looks at the arguments too, as a wrong flag ends their parsing.
func wantsJSON(command *cobra.Command) bool {
	asJSON, err := command.Flags().GetBool("json")
	return err == nil && (asJSON || slices.Contains(os.Args, "--json"))
}

// refuseEmpty makes it a wrong call to give these flags an empty value. That is what an unset shell
// variable leaves, and taking it for "not given" would widen a change or send it elsewhere.
func refuseEmpty(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flag := flags.Lookup(name)
		flag.Value = notEmpty{flag.Value, name}
		flag.DefValue = "" // The help would show a list's as [].
	}
}

type notEmpty struct {
	pflag.Value
	name string
}

func (v notEmpty) Set(typed string) error {
	if strings.TrimSpace(typed) == "" {
		return usagef("--%s is empty: give it a value, or leave the flag out", v.name)
	}
	return v.Value.Set(typed)
}
