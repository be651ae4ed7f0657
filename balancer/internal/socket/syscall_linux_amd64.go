package socket

// socketCall makes the system call recvfrom or sendto. It returns the number of bytes, or the
// error's number with a minus sign.
//
// It is in assembly because syscall.RawSyscall6 is two functions deep. After a system call, the
// kernel's defences against speculation make the processor mispredict every return. One return
// less for each call saves 1% of a small request.
//
//go:noescape
func socketCall(trap, fd uintptr, p *byte, size int, flags uintptr) int
