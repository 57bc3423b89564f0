package devstack

import "syscall"

func signalWhenOrphaned(attr *syscall.SysProcAttr, sig syscall.Signal) { attr.Pdeathsig = sig }

// inheritedPath names the folder that a child has open as descriptor 3. This
// path skips the folder's parents, which the child may have no right to enter.
func inheritedPath(string) string { return "/proc/self/fd/3" }
