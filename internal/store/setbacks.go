package store

import "encoding/json"

// Setbacks are what has befallen a job and may not have been its fault. They are
// stored with it, so that every worker weighs the same evidence.
type Setbacks struct {
	// Crashes counts its leases that expired while other jobs may have been running.
	Crashes int `json:"crashes,omitempty"`
	// Killer says that a worker died with only this job running.
	Killer bool `json:"killer,omitempty"`
	// AloneUnder is the token of the lease under which it last had a worker to itself.
	AloneUnder int64 `json:"alone_under,omitempty"`

	// Refusals counts the runs in a row that its handler's service turned away.
	// The first and the last of them began at these times, in Unix nanoseconds.
	Refusals     int   `json:"refusals,omitempty"`
	FirstRefused int64 `json:"first_refused,omitempty"`
	LastRefused  int64 `json:"last_refused,omitempty"`
	// Blame grows when it is refused while other jobs succeed.
	Blame int `json:"blame,omitempty"`

	// Reply is what its callback was sent, until a worker has recorded that.
	Reply Reply `json:"told,omitzero"`
}

// ScanBytes reads the column. What it cannot read counts as no setback, so that it fails no claim.
func (s *Setbacks) ScanBytes(stored []byte) error {
	*s = Setbacks{}
	if stored != nil {
		_ = json.Unmarshal(stored, s)
	}
	return nil
}

// text is empty if there are none.
func (s Setbacks) text() string {
	if s == (Setbacks{}) {
		return ""
	}
	encoded, _ := json.Marshal(s) // Its fields always encode.
	return string(encoded)
}
