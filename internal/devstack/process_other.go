//go:build !linux

package devstack

import "syscall"

func signalWhenOrphaned(*syscall.SysProcAttr, syscall.Signal) {}
