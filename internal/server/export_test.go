package server

// Waits is how many callers are waiting for jobs.
func (s *Server) Waits() int { return s.desk.Waits() }
