//go:build !purego

#include "textflag.h"

// Each 128-bit lane works on 16 cells, held in as many registers as a cell has bytes. Interleaving
// the first half of those registers with the second rotates every byte's index left by one bit.
// Four such rounds turn (cell, byte) into (byte, cell); log2(size) rounds turn it back.
#define ZIP(a, b, low, high) VPUNPCKLBW b, a, low; VPUNPCKHBW b, a, high

// Rounds alternate between Y0-Y7 and Y8-Y15.
#define UP2   ZIP(Y0, Y1, Y8, Y9)
#define DOWN2 ZIP(Y8, Y9, Y0, Y1)
#define UP4   ZIP(Y0, Y2, Y8, Y9); ZIP(Y1, Y3, Y10, Y11)
#define DOWN4 ZIP(Y8, Y10, Y0, Y1); ZIP(Y9, Y11, Y2, Y3)
#define UP8   ZIP(Y0, Y4, Y8, Y9); ZIP(Y1, Y5, Y10, Y11); ZIP(Y2, Y6, Y12, Y13); ZIP(Y3, Y7, Y14, Y15)
#define DOWN8 ZIP(Y8, Y12, Y0, Y1); ZIP(Y9, Y13, Y2, Y3); ZIP(Y10, Y14, Y4, Y5); ZIP(Y11, Y15, Y6, Y7)

// SI walks the cells. DI walks plane 0 and R8 plane 4; planes are BX apart, and DX is 3*BX.
#define FIND_PLANES LEAQ (BX)(BX*2), DX; LEAQ (DI)(BX*4), R8
#define NEXT(size, loop) ADDQ $(32*size), SI; ADDQ $32, DI; ADDQ $32, R8; SUBQ $32, CX; JNZ loop; VZEROUPPER; RET

#define LOAD(size, i, x, y) VMOVDQU (16*i)(SI), x; VINSERTI128 $1, (16*(size+i))(SI), y, y
#define STORE(size, i, a, b, t) \
	VPERM2I128 $0x20, b, a, t; VMOVDQU t, (16*i)(SI); \
	VPERM2I128 $0x31, b, a, t; VMOVDQU t, (16*(size+i))(SI)
#define LOAD_PLANES(p, a, b, c, d)  VMOVDQU (p), a; VMOVDQU (p)(BX*1), b; VMOVDQU (p)(BX*2), c; VMOVDQU (p)(DX*1), d
#define STORE_PLANES(p, a, b, c, d) VMOVDQU a, (p); VMOVDQU b, (p)(BX*1); VMOVDQU c, (p)(BX*2); VMOVDQU d, (p)(DX*1)

// func splitAVX2(planes, cells *byte, size, planeLen, count int)
TEXT ·splitAVX2(SB), NOSPLIT, $0-40
	MOVQ planes+0(FP), DI
	MOVQ cells+8(FP), SI
	MOVQ planeLen+24(FP), BX
	MOVQ count+32(FP), CX
	FIND_PLANES
	CMPQ size+16(FP), $4
	JEQ  four
	JGT  eight

two:
	LOAD(2, 0, X0, Y0); LOAD(2, 1, X1, Y1)
	UP2; DOWN2; UP2; DOWN2
	VMOVDQU Y0, (DI)
	VMOVDQU Y1, (DI)(BX*1)
	NEXT(2, two)

four:
	LOAD(4, 0, X0, Y0); LOAD(4, 1, X1, Y1); LOAD(4, 2, X2, Y2); LOAD(4, 3, X3, Y3)
	UP4; DOWN4; UP4; DOWN4
	STORE_PLANES(DI, Y0, Y1, Y2, Y3)
	NEXT(4, four)

eight:
	LOAD(8, 0, X0, Y0); LOAD(8, 1, X1, Y1); LOAD(8, 2, X2, Y2); LOAD(8, 3, X3, Y3)
	LOAD(8, 4, X4, Y4); LOAD(8, 5, X5, Y5); LOAD(8, 6, X6, Y6); LOAD(8, 7, X7, Y7)
	UP8; DOWN8; UP8; DOWN8
	STORE_PLANES(DI, Y0, Y1, Y2, Y3)
	STORE_PLANES(R8, Y4, Y5, Y6, Y7)
	NEXT(8, eight)

// func joinAVX2(planes, cells *byte, size, planeLen, count int)
TEXT ·joinAVX2(SB), NOSPLIT, $0-40
	MOVQ planes+0(FP), DI
	MOVQ cells+8(FP), SI
	MOVQ planeLen+24(FP), BX
	MOVQ count+32(FP), CX
	FIND_PLANES
	CMPQ size+16(FP), $4
	JEQ  four
	JGT  eight

two:
	VMOVDQU (DI), Y0
	VMOVDQU (DI)(BX*1), Y1
	UP2
	STORE(2, 0, Y8, Y9, Y0)
	NEXT(2, two)

four:
	LOAD_PLANES(DI, Y0, Y1, Y2, Y3)
	UP4; DOWN4
	STORE(4, 0, Y0, Y1, Y8); STORE(4, 2, Y2, Y3, Y8)
	NEXT(4, four)

eight:
	LOAD_PLANES(DI, Y0, Y1, Y2, Y3)
	LOAD_PLANES(R8, Y4, Y5, Y6, Y7)
	UP8; DOWN8; UP8
	STORE(8, 0, Y8, Y9, Y0); STORE(8, 2, Y10, Y11, Y0); STORE(8, 4, Y12, Y13, Y0); STORE(8, 6, Y14, Y15, Y0)
	NEXT(8, eight)

#define MASK(bits, x, y) MOVQ $bits, AX; VMOVQ AX, x; VPBROADCASTQ x, y
#define SWAP_BITS(distance, mask) \
	VPSRLQ $distance, Y0, Y1; VPXOR Y0, Y1, Y1; VPAND mask, Y1, Y1; \
	VPXOR Y1, Y0, Y0; VPSLLQ $distance, Y1, Y1; VPXOR Y1, Y0, Y0

// func transposeAVX2(data *byte, count int)
TEXT ·transposeAVX2(SB), NOSPLIT, $0-16
	MOVQ data+0(FP), SI
	MOVQ count+8(FP), CX
	MASK(0x00aa00aa00aa00aa, X2, Y2)
	MASK(0x0000cccc0000cccc, X3, Y3)
	MASK(0x00000000f0f0f0f0, X4, Y4)

loop:
	VMOVDQU (SI), Y0
	SWAP_BITS(7, Y2); SWAP_BITS(14, Y3); SWAP_BITS(28, Y4)
	VMOVDQU Y0, (SI)
	ADDQ $32, SI
	SUBQ $32, CX
	JNZ  loop
	VZEROUPPER
	RET
