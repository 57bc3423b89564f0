//go:build !linux

package localstack

import "syscall"

func signalWhenOrphaned(*syscall.SysProcAttr, syscall.Signal) {}

func inheritedPath(dir string) string { return dir }
