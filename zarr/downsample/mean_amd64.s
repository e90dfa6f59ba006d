//go:build !purego

#include "textflag.h"

// SPREAD fills a register with AX.
#define SPREAD(Y, X) \
	VMOVD        AX, X \
	VPBROADCASTD X, Y

// PAIRS loads 32 bytes of a line, and turns each pair of cells into a lane that holds their sum.
#define PAIRS(MULTIPLY_ADD, LINE, Y) \
	VPXOR        (LINE)(AX*2), Y4, Y \
	MULTIPLY_ADD Y5, Y, Y

// MEAN makes CX bytes at DI. Y4 has the bits to flip, Y5 a one in each cell, and Y6 a one in each lane.
// Adding 3, and 1 more if the quotient is odd, rounds a tie to the even mean.
#define MEAN(MULTIPLY_ADD, ADD, SHIFT, PACK) \
	ADD          Y6, Y6, Y7         \
	ADD          Y6, Y7, Y7         \
	XORQ         AX, AX             \
loop:                               \
	PAIRS(MULTIPLY_ADD, R8, Y0)     \
	PAIRS(MULTIPLY_ADD, R9, Y1)     \
	PAIRS(MULTIPLY_ADD, R10, Y2)    \
	PAIRS(MULTIPLY_ADD, R11, Y3)    \
	ADD          Y1, Y0, Y0         \
	ADD          Y3, Y2, Y2         \
	ADD          Y2, Y0, Y0         \
	SHIFT        $3, Y0, Y1         \
	VPAND        Y6, Y1, Y1         \
	ADD          Y7, Y0, Y0         \
	ADD          Y1, Y0, Y0         \
	SHIFT        $3, Y0, Y0         \
	VEXTRACTI128 $1, Y0, X1         \
	PACK         X1, X0, X0         \
	VPXOR        X4, X0, X0         \
	VMOVDQU      X0, (DI)(AX*1)     \
	ADDQ         $16, AX            \
	CMPQ         AX, CX             \
	JB           loop               \
	VZEROUPPER

// func meanOfBytes(dst, a, b, c, d *byte, size int, flip uint32)
TEXT ·meanOfBytes(SB), NOSPLIT, $0-52
	MOVQ dst+0(FP), DI
	MOVQ a+8(FP), R8
	MOVQ b+16(FP), R9
	MOVQ c+24(FP), R10
	MOVQ d+32(FP), R11
	MOVQ size+40(FP), CX
	MOVL flip+48(FP), AX
	SPREAD(Y4, X4)
	MOVL $0x01010101, AX
	SPREAD(Y5, X5)
	MOVL $0x00010001, AX
	SPREAD(Y6, X6)
	MEAN(VPMADDUBSW, VPADDW, VPSRAW, VPACKUSWB)
	RET

// func meanOfWords(dst, a, b, c, d *byte, size int, flip uint32)
TEXT ·meanOfWords(SB), NOSPLIT, $0-52
	MOVQ dst+0(FP), DI
	MOVQ a+8(FP), R8
	MOVQ b+16(FP), R9
	MOVQ c+24(FP), R10
	MOVQ d+32(FP), R11
	MOVQ size+40(FP), CX
	MOVL flip+48(FP), AX
	SPREAD(Y4, X4)
	MOVL $0x00010001, AX
	SPREAD(Y5, X5)
	MOVL $0x00000001, AX
	SPREAD(Y6, X6)
	MEAN(VPMADDWD, VPADDD, VPSRAD, VPACKSSDW)
	RET
