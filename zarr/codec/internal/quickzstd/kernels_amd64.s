//go:build !purego

// Each function does what its portable twin does, but hardly branches on the data: whether noisy
// data matches is a coin toss, and a mispredicted branch costs more than all the rest.

#include "go_asm.h"
#include "textflag.h"

// With DI at a finder, HASH turns the word at position R8 of SI into its slot.
#define LOAD_HASH MOVQ finder_at(DI), R8; MOVQ finder_multiplier(DI), R11; MOVQ finder_hashShift(DI), R12
#define HASH(slot) MOVQ (SI)(R8*1), slot; IMULQ R11, slot; SHRXQ R12, slot, slot

#define PROBE(a, b, length) \
	VMOVDQU (SI)(a*1), X0; VPCMPEQB (SI)(b*1), X0, X0; \
	VPMOVMSKB X0, length; NOTL length; TZCNTL length, length

// func noteBMI2(f *finder, src []byte, stop, step int)
TEXT ·noteBMI2(SB), NOSPLIT, $0-48
	MOVQ f+0(FP), DI
	MOVQ src_base+8(FP), SI
	MOVQ stop+32(FP), R9
	MOVQ step+40(FP), R10
	LOAD_HASH
	PCALIGN $64

loop:
	HASH(AX)
	MOVL R8, finder_latest(DI)(AX*4)
	ADDQ R10, R8
	CMPQ R8, R9
	JLT  loop
	RET

// func measureAVX2(f *finder, src []byte, n int)
TEXT ·measureAVX2(SB), NOSPLIT, $0-40
	MOVQ f+0(FP), DI
	MOVQ src_base+8(FP), SI
	MOVQ n+32(FP), R9
	MOVQ (finder_search+search_strideLog)(DI), CX
	MOVL $1, R10
	SHLL CX, R10
	XORL DX, DX
	LOAD_HASH
	PCALIGN $64

loop:
	HASH(AX)
	MOVL finder_latest(DI)(AX*4), BX
	MOVL R8, finder_latest(DI)(AX*4)
	MOVL BX, finder_candidates(DI)(DX*4)
	PROBE(R8, BX, CX)
	MOVB CX, finder_lengths(DI)(DX*1)
	ADDQ R10, R8
	INCQ DX
	CMPQ DX, R9
	JLT  loop
	RET

// WORTHY sets a bit for each of 32 positions whose match is longer than Y1 and does not
// yield to the next, given the lead in Y4.
#define WORTHY(first, mask) \
	VMOVDQU (finder_lengths+first)(R8), Y2; VMOVDQU (finder_lengths+first+1)(R8), Y3; \
	VPSUBB Y4, Y3, Y3; VPCMPGTB Y2, Y3, Y3; VPCMPGTB Y1, Y2, Y2; VPANDN Y2, Y3, Y2; VPMOVMSKB Y2, mask

// func chooseAVX2(f *finder, src []byte, n int) (count int)
TEXT ·chooseAVX2(SB), NOSPLIT, $8-48
	MOVQ         f+0(FP), DI
	MOVQ         (finder_search+search_matchLen)(DI), AX
	DECL         AX
	VMOVD        AX, X1
	VPBROADCASTB X1, Y1
	VPBROADCASTB (finder_search+search_lead)(DI), Y4
	MOVQ         (finder_search+search_strideLog)(DI), R12
	MOVQ         $-1, R13
	BZHIL        R12, R13, R13 // the stride less one
	MOVQ         n+32(FP), AX
	ADDQ         DI, AX
	MOVQ         AX, end-8(SP)
	LEAQ         finder_matches(DI), R10 // the next match
	MOVQ         finder_done(DI), R14

	// The mask in DX starts at position R11. R8 and R9 move along with it, over lengths and candidates.
	MOVQ DI, R8
	MOVQ DI, R9
	MOVQ finder_at(DI), R11
	XORL DI, DI // the count

newMask:
	WORTHY(0, DX)
	WORTHY(32, AX)
	SHLQ  $32, AX
	ORQ   AX, DX
	LEAQ  (R14)(R13*1), AX
	SUBQ  R11, AX
	JLE   test
	SHRXQ R12, AX, AX // so many positions are covered already
	CMPQ  AX, $const_maskLen
	JGE   nextMask
	SHRXQ AX, DX, DX
	SHLXQ AX, DX, DX

test:
	TESTQ DX, DX
	JZ    nextMask
	PCALIGN $32

take:
	TZCNTQ  DX, AX
	MOVBLZX finder_lengths(R8)(AX*1), CX
	MOVL    finder_candidates(R9)(AX*4), BX
	SHLXL   R12, AX, R14
	ADDL    R11, R14
	MOVL    R14, match_at(R10)
	MOVL    BX, match_from(R10)
	ADDL    CX, R14
	MOVL    R14, match_end(R10)
	ADDQ    $match__size, R10
	INCL    DI
	CMPL    CX, $const_probeLen
	JEQ     long
	MOVQ    $-1, BX
	SHLXQ   AX, BX, BX
	ADDL    R13, CX
	SHRXL   R12, CX, CX
	SHLXQ   CX, BX, BX
	ANDQ    BX, DX
	JNZ     take

nextMask:
	ADDQ  $const_maskLen, R8
	ADDQ  $(4*const_maskLen), R9
	MOVL  $const_maskLen, AX
	SHLXL R12, AX, AX
	ADDQ  AX, R11
	CMPQ  R8, end-8(SP)
	JCS   newMask
	MOVQ  DI, count+40(FP)
	MOVQ  f+0(FP), DI
	MOVQ  R14, finder_done(DI)
	VZEROUPPER
	RET

long:
	MOVQ src_base+8(FP), SI
	MOVQ src_len+16(FP), DX

extend:
	LEAQ const_probeLen(R14), AX
	CMPQ AX, DX
	JGT  extended
	ADDQ $const_probeLen, BX
	PROBE(R14, BX, CX)
	CMPL CX, $const_probeLen
	JNE  differs
	MOVQ AX, R14
	JMP  extend

differs:
	ADDQ CX, R14

extended:
	MOVL R14, (match_end-match__size)(R10)
	JMP  newMask

// func addMatchesAVX2(p *parse, src []byte, matches []match)
TEXT ·addMatchesAVX2(SB), NOSPLIT, $8-56
	MOVQ   p+0(FP), DI
	MOVQ   src_base+8(FP), SI
	MOVQ   matches_base+32(FP), R8
	MOVQ   matches_len+40(FP), AX
	TESTQ  AX, AX
	JZ     return
	IMUL3Q $sequence__size, parse_count(DI), R9
	LEAQ   parse_sequences(DI)(R9*1), R9 // the next sequence
	ADDQ   AX, parse_count(DI)
	IMUL3Q $match__size, AX, AX
	ADDQ   R8, AX
	MOVQ   AX, end-8(SP)
	MOVQ   parse_literalLen(DI), R10
	MOVQ   parse_done(DI), R11
	MOVQ   parse_lastOffset(DI), R12
	MOVQ   parse_codes(DI), R13
	PCALIGN $64

loop:
	MOVL match_at(R8), AX
	MOVL match_from(R8), CX
	MOVL AX, BX
	SUBL CX, BX // the offset
	CMPL CX, $const_wordSize
	JCS  extended
	MOVQ    -8(SI)(AX*1), DX
	XORQ    -8(SI)(CX*1), DX
	LZCNTQ  DX, DX
	SHRL    $3, DX
	SUBL    DX, AX
	CMPL    AX, R11
	CMOVLLT R11, AX

extended:
	VMOVDQU (SI)(R11*1), Y0
	VMOVDQU Y0, parse_literals(DI)(R10*1)
	MOVL    AX, CX
	SUBL    R11, CX // the run
	CMPL    CX, $const_margin
	JHI     longRun

copied:
	ADDQ CX, R10
	MOVL match_end(R8), R11
	LEAL -const_baseMatch(R11), DX
	SUBL AX, DX // the length

	// R12 becomes zero if the offset repeats after a literal.
	XORL    BX, R12
	CMPL    CX, $1
	SBBL    AX, AX
	ORL     AX, R12
	LEAL    const_baseOffset(BX), AX
	MOVL    $const_repeatOffset, R14
	CMOVLEQ R14, AX
	MOVL    BX, R12

	// AX gathers the extra bits, and BX their width.
	LZCNTL AX, BX
	XORL   $31, BX
	BZHIL  BX, AX, AX
	MOVB   BX, sequence_offsetCode(R9)
	INCL   (parse_offsets+fseTable_counts)(DI)(BX*4)

#define ADD_LENGTH(value, codes, table, field) \
	MOVBLZX (codes+lengthCode_code)(R13)(value*2), R14; \
	MOVB    R14, field(R9); \
	INCL    (table+fseTable_counts)(DI)(R14*4); \
	MOVBLZX (codes+lengthCode_width)(R13)(value*2), R14; \
	BZHIL   R14, value, value; \
	SHLXQ   R14, AX, AX; \
	ORQ     value, AX; \
	ADDL    R14, BX

	ADD_LENGTH(DX, lengthCodes_match, parse_lengths, sequence_lengthCode)
	ADD_LENGTH(CX, lengthCodes_run, parse_runs, sequence_runCode)
	MOVQ AX, sequence_extra(R9)
	MOVB BX, sequence_extraWidth(R9)
	ADDQ BX, parse_extraBits(DI)

	ADDQ $sequence__size, R9
	ADDQ $match__size, R8
	CMPQ R8, end-8(SP)
	JCS  loop

	MOVQ R10, parse_literalLen(DI)
	MOVQ R11, parse_done(DI)
	MOVQ R12, parse_lastOffset(DI)
	VZEROUPPER

return:
	RET

longRun:
	LEAQ parse_literals(DI)(R10*1), DX

copy:
	ADDQ    $const_margin, R11
	ADDQ    $const_margin, DX
	VMOVDQU (SI)(R11*1), Y0
	VMOVDQU Y0, (DX)
	LEAQ    const_margin(R11), R14
	CMPQ    R14, AX
	JLT     copy
	JMP     copied

// A bitWriter lives in R8 (the address to write to), R9 (bits) and R10 (their count).
#define LOAD_WRITER(w) \
	MOVQ bitWriter_out(w), R8; ADDQ bitWriter_at(w), R8; \
	MOVQ bitWriter_bits(w), R9; MOVQ bitWriter_count(w), R10

#define SAVE_WRITER(w) \
	SUBQ bitWriter_out(w), R8; MOVQ R8, bitWriter_at(w); \
	MOVQ R9, bitWriter_bits(w); MOVQ R10, bitWriter_count(w)

// PUT overwrites both of its arguments.
#define PUT(value, width) \
	SHLXQ R10, value, value; ORQ value, R9; ADDL width, R10; MOVQ R9, (R8); \
	MOVL R10, width; ANDL $56, width; SHRXQ width, R9, R9; \
	SHRL $3, width; ADDQ width, R8; ANDL $7, R10

#define ADD_CODE(i) \
	MOVBLZX i(SI), CX; MOVBLZX huffman_widths(DI)(CX*1), DX; \
	SHLXQ DX, AX, AX; ORQ huffman_codes(DI)(CX*8), AX; ADDL DX, BX

// func putGroupsBMI2(h *huffman, w *bitWriter, literals []byte)
TEXT ·putGroupsBMI2(SB), NOSPLIT, $0-40
	MOVQ h+0(FP), DI
	MOVQ w+8(FP), R11
	MOVQ literals_base+16(FP), R12
	MOVQ literals_len+24(FP), SI
	ADDQ R12, SI
	LOAD_WRITER(R11)
	JMP  test
	PCALIGN $64

loop:
	SUBQ    $const_groupSize, SI
	MOVBLZX (SI), CX
	MOVQ    huffman_codes(DI)(CX*8), AX
	MOVBLZX huffman_widths(DI)(CX*1), BX
	ADD_CODE(1); ADD_CODE(2); ADD_CODE(3); ADD_CODE(4)
	PUT(AX, BX)

test:
	CMPQ SI, R12
	JHI  loop
	SAVE_WRITER(R11)
	RET

// STEP leaves the emitted bits in value and their number in width.
#define STEP(table, field, state, value, width) \
	MOVBLZX field(SI), R14; \
	MOVL    (table+fseTable_rules+fseRule_widthBias)(DI)(R14*8), width; \
	ADDL    state, width; \
	SHRL    $16, width; \
	BZHIL   width, state, value; \
	SHRXL   width, state, state; \
	ADDL    (table+fseTable_rules+fseRule_stateBias)(DI)(R14*8), state; \
	MOVWLZX (table+fseTable_states)(DI)(state*2), state

#define ADD_STEP(table, field, state) \
	STEP(table, field, state, CX, DX); SHLXL BX, CX, CX; ORL CX, AX; ADDL DX, BX

// func putStepsBMI2(p *parse, w *bitWriter, states *fseStates, sequences []sequence)
TEXT ·putStepsBMI2(SB), NOSPLIT, $0-48
	MOVQ   p+0(FP), DI
	MOVQ   w+8(FP), AX
	LOAD_WRITER(AX)
	MOVQ   states+16(FP), AX
	MOVQ   fseStates_run(AX), R11
	MOVQ   fseStates_length(AX), R12
	MOVQ   fseStates_offset(AX), R13
	MOVQ   sequences_len+32(FP), SI
	IMUL3Q $sequence__size, SI, SI
	ADDQ   sequences_base+24(FP), SI
	JMP    test
	PCALIGN $64

loop:
	SUBQ $sequence__size, SI
	STEP(parse_offsets, sequence_offsetCode, R13, AX, BX)
	ADD_STEP(parse_lengths, sequence_lengthCode, R12)
	ADD_STEP(parse_runs, sequence_runCode, R11)
	MOVQ    sequence_extra(SI), CX
	MOVBLZX sequence_extraWidth(SI), DX
	CMPL    DX, $(56-3*const_maxTableLog)
	JHI     wide
	SHLXQ   BX, CX, CX
	ORQ     CX, AX
	ADDL    DX, BX
	PUT(AX, BX)

test:
	CMPQ SI, sequences_base+24(FP)
	JHI  loop
	MOVQ w+8(FP), AX
	SAVE_WRITER(AX)
	MOVQ states+16(FP), AX
	MOVQ R11, fseStates_run(AX)
	MOVQ R12, fseStates_length(AX)
	MOVQ R13, fseStates_offset(AX)
	RET

wide:
	PUT(AX, BX)
	PUT(CX, DX)
	JMP test
