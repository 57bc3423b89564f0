package main

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func jsonFlag(command *cobra.Command, asJSON *bool) {
	command.Flags().BoolVar(asJSON, "json", false, "print JSON")
}

// wantsJSON looks at the arguments too, as a wrong flag ends their parsing.
func wantsJSON(command *cobra.Command) bool {
	asJSON, err := command.Flags().GetBool("json")
	return err == nil && (asJSON || slices.Contains(os.Args, "--json"))
}

const notEmpty = "not empty"

// refuseEmpty makes it a wrong call to give these flags an empty value. That is what an unset shell
// variable leaves, and taking it for "not given" would widen a change or send it elsewhere.
func refuseEmpty(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		if err := flags.SetAnnotation(name, notEmpty, nil); err != nil {
			panic(err) // There is no such flag.
		}
	}
}

// checkNotEmpty enforces [refuseEmpty].
func checkNotEmpty(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		value := flag.Value.String()
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			value = strings.Join(list.GetSlice(), "")
		}
		if _, marked := flag.Annotations[notEmpty]; marked && strings.TrimSpace(value) == "" {
			err = usagef("--%s is empty: give it a value, or leave the flag out", flag.Name)
		}
	})
	return err
}
