package server

// Waits is how many callers are waiting for jobs.
func (s *Server) Waits() int { return s.service.Waits() }

// LimitWaits lowers the limit of waits, before the server runs.
func (s *Server) LimitWaits(n int) { s.service.MaxWaits = n }
