#include "textflag.h"

// func socketCall(trap, fd uintptr, p *byte, size int, flags uintptr) int
TEXT ·socketCall(SB), NOSPLIT, $0-48
	MOVQ trap+0(FP), AX
	MOVQ fd+8(FP), DI
	MOVQ p+16(FP), SI
	MOVQ size+24(FP), DX
	MOVQ flags+32(FP), R10
	XORQ R8, R8 // no address
	XORQ R9, R9
	SYSCALL
	MOVQ AX, ret+40(FP)
	RET
