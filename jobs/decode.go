package jobs

import (
	"bytes"
	"encoding/json"
	"sync"
)

// A decoder is reused, because making one costs more than decoding a small payload.
type decoder struct {
	*json.Decoder
	input bytes.Reader
}

var decoders = sync.Pool{New: func() any {
	var d decoder
	d.Decoder = json.NewDecoder(&d.input)
	d.UseNumber() // As float64, integers beyond 2^53 would be rounded.
	return &d
}}

// largestReused keeps the pool from holding on to large buffers.
const largestReused = 4096

func decode[T any](encoded json.RawMessage, into *T) error {
	d := decoders.Get().(*decoder)
	d.input.Reset(encoded)
	before := d.InputOffset()
	err := d.Decode(into)
	// One that has input left over would hand it to the next job.
	if err == nil && len(encoded) <= largestReused && d.InputOffset()-before == int64(len(encoded)) {
		d.input.Reset(nil)
		decoders.Put(d)
	}
	return err
}
