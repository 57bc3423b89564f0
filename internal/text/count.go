package text

import "strconv"

// Count gives "1 job" or "2 jobs".
func Count(n int, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return strconv.Itoa(n) + " " + thing
}
