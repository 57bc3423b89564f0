package store

// BadValue reports whether PostgreSQL refused a value that it was given, as malformed or too large.
func BadValue(err error) bool { return StateOf(err).inClass("22", "54") }
