package server

// Waits is how many callers are waiting for jobs.
func (s *Server) Waits() int { return int(s.service.Waits.Load()) }

// LimitWaits lowers the limit of waits, before the server runs.
func (s *Server) LimitWaits(n int32) { s.service.MaxWaits = n }
