package server

// Waits is how many callers are waiting for jobs.
func (s *Server) Waits() int { return int(s.service.Waits.Load()) }

// Held is how many streams and waits are open.
func (s *Server) Held() int { return int(s.service.Held.Load()) }

// LimitWaits lowers the limit of waits, before the server runs.
func (s *Server) LimitWaits(n int32) { s.service.MaxWaits = n }
