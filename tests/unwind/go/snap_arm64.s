#include "textflag.h"

// Copies the registers and the stack as a sample taken here would.
TEXT ·snap(SB), NOSPLIT|NOFRAME, $0-16
	MOVD	registers+0(FP), R0
	MOVD	stack+8(FP), R1
	MOVD	RSP, R2
	MOVD	$·snap(SB), R3
	STP	(R29, R30), (R0)
	STP	(R2, R3), 16(R0)
	MOVD	$4096, R4
copy:
	MOVD.P	8(R2), R5
	MOVD.P	R5, 8(R1)
	SUB	$1, R4
	CBNZ	R4, copy
	RET
