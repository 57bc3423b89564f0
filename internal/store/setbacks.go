package store

import "encoding/json"

// Setbacks are what has befallen a job and may not have been its fault. They are
// stored with it, so that every worker weighs the same evidence.
type Setbacks struct {
	// Crashes counts the runs in a row whose lease expired.
	Crashes int `json:"crashes,omitempty"`

	// Refusals counts the runs in a row that its handler's service turned away, and Spared those that may
	// have been its own fault and cost nothing. The first began at FirstRefused, in Unix nanoseconds.
	Refusals     int   `json:"refusals,omitempty"`
	Spared       int   `json:"spared,omitempty"`
	FirstRefused int64 `json:"first_refused,omitempty"`
	// Suspect says that the handler has since served a job that began later.
	Suspect bool `json:"suspect,omitempty"`

	// BatchLimit is the most jobs in its next batch, after one that failed as a whole.
	BatchLimit int `json:"batch_limit,omitempty"`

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
