package adopt

import "context"

// WatchOptions are what the user said about a table that is only watched.
type WatchOptions struct{}

// mapWatching completes the mapping of a watched table.
func (p *planner) mapWatching(context.Context) error { return nil }
