package devstack

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

const loopback = "127.0.0.1"

var handedOut sync.Map

// FreePort returns preferred if it is set and free, or else another free port.
// That one lies below the range the kernel gives to outgoing connections, so
// it stays free while its server restarts.
func FreePort(preferred int) (int, error) {
	if preferred != 0 && isFree(preferred) {
		return preferred, nil
	}
	for range 1000 {
		port := 12000 + rand.IntN(20000)
		if _, taken := handedOut.LoadOrStore(port, true); !taken && isFree(port) {
			return port, nil
		}
	}
	return 0, errors.New("found no free port on " + loopback)
}

func isFree(port int) bool {
	listener, err := net.Listen("tcp", Address(port))
	return err == nil && listener.Close() == nil
}

// Address is a port on loopback.
func Address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }
