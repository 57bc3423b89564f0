package engine

import "slices"

// A kindCap keeps one kind to some of an engine's slots.
//
// A claim for one kind may have to pass over a long line of others. So a kind is
// claimed with the rest until a claim fills its cap. Any excess is given back,
// and the kind is then claimed apart until it runs out of jobs.
type kindCap struct {
	most, taken int
	apart       bool
}

// caps has a cap for each route that needs one. The engine's mutex guards it.
type caps map[string]*kindCap

func newCaps(routes Routes, concurrency int) caps {
	all := caps{}
	for key, route := range routes {
		if route.Concurrency > 0 && route.Concurrency < concurrency {
			all[key] = &kindCap{most: route.Concurrency}
		}
	}
	return all
}

// take counts an attempt against its route's cap, and reports false if there is no room.
func (cs caps) take(a *attempt) bool {
	c := cs[a.route]
	if c == nil {
		return true
	}
	if a.capped = c.taken < c.most; a.capped {
		c.taken++
	}
	c.apart = c.apart || c.taken == c.most
	return a.capped
}

// free reports whether the attempt's end makes room under a cap that was full.
func (cs caps) free(a *attempt) bool {
	if !a.capped {
		return false
	}
	c := cs[a.route]
	a.capped, c.taken = false, c.taken-1
	return c.taken == c.most-1
}

// room is how many of the wanted jobs a route may have.
func (cs caps) room(key string, wanted int) int {
	if c := cs[key]; c != nil {
		return min(wanted, c.most-c.taken)
	}
	return wanted
}

func (cs caps) isApart(key string) bool { return cs[key] != nil && cs[key].apart }

// ranDry returns a route to the common claim.
func (cs caps) ranDry(key string) {
	if c := cs[key]; c != nil && c.taken < c.most {
		c.apart = false
	}
}

// full lists the kinds that have no room.
func (cs caps) full() (kinds []string) {
	for key, c := range cs {
		if c.taken == c.most {
			kinds = append(kinds, key)
		}
	}
	slices.Sort(kinds)
	return kinds
}
