package main

import (
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/duration"
	"github.com/canaryq/canaryq/internal/operate/jobfile"
	"github.com/canaryq/canaryq/jobs"
)

// jobFlags adds a flag for each field of the request that has a flag tag. A
// recurring job takes none that names a moment or another job.
func jobFlags(command *cobra.Command, request *jobs.Request, recurring bool) {
	flags := command.Flags()
	for field, value := range reflect.ValueOf(request).Elem().Fields() {
		name := field.Tag.Get("flag")
		if name == "" {
			continue
		}
		doc := field.Tag.Get("doc")
		usage := strings.ToLower(doc[:1]) + doc[1:]
		switch into := value.Addr().Interface().(type) {
		case *string:
			flags.StringVar(into, name, "", usage)
		case *int32:
			flags.Int32Var(into, name, 0, usage)
		case *time.Duration:
			flags.Var((*duration.Flag)(into), name, usage)
		case *time.Time:
			if !recurring {
				flags.Var((*timeFlag)(into), name, usage)
			}
		case *[]string:
			if !recurring {
				flags.StringSliceVar(into, name, nil, usage)
				refuseEmpty(flags, name)
			}
		default:
			panic("no flag takes a " + field.Type.String())
		}
	}
}

// A timeFlag takes a time with a zone.
type timeFlag time.Time

func (*timeFlag) Type() string     { return "time" }
func (f *timeFlag) String() string { return timestamp((*time.Time)(f)) }

func (f *timeFlag) Set(typed string) error {
	at, err := jobs.ParseTime(typed)
	*f = timeFlag(at)
	return err
}

// readJob reads the arguments KIND and PAYLOAD.
func readJob(cmd *cobra.Command, args []string, request *jobs.Request) error {
	if cmd.Flags().Changed("max-attempts") && request.MaxAttempts < 1 {
		return usagef("--max-attempts must be at least 1")
	}
	if cmd.Flags().Changed("debounce-max") && request.DebounceMax <= 0 {
		return usagef("--debounce-max must be at least 1ms")
	}
	if len(args) > 0 {
		request.Kind = args[0]
		if strings.TrimSpace(request.Kind) == "" {
			return usagef("KIND is empty")
		}
	}
	if len(args) < 2 {
		return nil
	}
	var err error
	request.Payload, err = readPayload(cmd, args[1])
	return err
}

// readPayload reads an argument that is JSON, or - for standard input.
func readPayload(cmd *cobra.Command, arg string) (json.RawMessage, error) {
	var source io.Reader = strings.NewReader(arg)
	if arg == "-" {
		source = cmd.InOrStdin()
	}
	typed, err := io.ReadAll(io.LimitReader(jobfile.Text(source), jobfile.MaxText+1))
	if err != nil {
		return nil, err
	}
	if len(typed) > jobfile.MaxText {
		return nil, jobfile.ErrTooLarge
	}
	payload, err := jobfile.Payload(typed)
	if err != nil {
		return nil, fmt.Errorf("PAYLOAD: %w", err)
	}
	return payload, nil
}
