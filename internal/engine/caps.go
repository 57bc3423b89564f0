package engine

import "slices"

// A kindCap keeps one kind to some of an engine's slots.
//
// A claim for one kind may have to pass over a long line of others. So a kind is
// claimed with the rest until a claim fills its cap. Any excess is given back,
// and the kind is then claimed separately until it runs out of jobs.
type kindCap struct {
	most, taken int
	separate    bool
}

// caps has a cap for each route that needs one.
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
	a.capped = c.taken < c.most
	if a.capped {
		c.taken++
	}
	c.separate = c.separate || c.taken == c.most
	return a.capped
}

// free reports whether the attempt's end makes room under a cap that was full.
func (cs caps) free(a *attempt) bool {
	if !a.capped {
		return false
	}
	c := cs[a.route]
	c.taken--
	return c.taken == c.most-1
}

func (cs caps) isSeparate(key string) bool { return cs[key] != nil && cs[key].separate }

// ranDry returns a route to the common claim.
func (cs caps) ranDry(key string) {
	if c := cs[key]; c != nil && c.taken < c.most {
		c.separate = false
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
