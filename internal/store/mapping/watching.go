package mapping

// Watching describes a table that another program works, beyond which rows are due.
type Watching struct {
	// Lane is a column whose values each have workers of their own, such as a queue's name.
	Lane string `json:"lane,omitempty"`
	// Needs are the other tables that the program relies on.
	Needs []Relation `json:"needs,omitempty"`
}
