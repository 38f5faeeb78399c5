# Macros that write DWARF 4 by hand, for shapes that no compiler gives. A reference is a label.

	.text
	.globl f
	.type f, @function
f:	nop
	ret
	.size f, 2
	.section .note.GNU-stack

# An abbreviation: its code, its tag, whether it has children, then pairs of attribute and form.
.macro abbreviation code, tag, children, pairs:vararg
	.byte \code, \tag, \children
	.ifnb \pairs
	.byte \pairs
	.endif
	.byte 0, 0
.endm
	NAME = 0x03; TYPE = 0x49; LOW_PC = 0x11; HIGH_PC = 0x12; LOCATION = 0x02; ORIGIN = 0x31
	SIZE = 0x0b; ENCODING = 0x3e; OFFSET = 0x38
	ADDRESS = 0x01; STRING = 0x08; BYTE = 0x0b; REFERENCE = 0x13; EXPRESSION = 0x18

	.section .debug_abbrev
	abbreviation 1, 0x11, 1, NAME, STRING, LOW_PC, ADDRESS, HIGH_PC, BYTE
	abbreviation 2, 0x2e, 1, NAME, STRING, LOW_PC, ADDRESS, HIGH_PC, BYTE
	abbreviation 3, 0x2e, 0, ORIGIN, REFERENCE, LOW_PC, ADDRESS, HIGH_PC, BYTE
	abbreviation 4, 0x0b, 1, LOW_PC, ADDRESS, HIGH_PC, BYTE
	abbreviation 5, 0x05, 0, NAME, STRING, TYPE, REFERENCE, LOCATION, EXPRESSION
	abbreviation 6, 0x24, 0, NAME, STRING, SIZE, BYTE, ENCODING, BYTE
	abbreviation 7, 0x16, 0, NAME, STRING, TYPE, REFERENCE
	abbreviation 8, 0x0f, 0, TYPE, REFERENCE
	abbreviation 9, 0x01, 0, TYPE, REFERENCE
	abbreviation 10, 0x13, 1, SIZE, BYTE
	abbreviation 11, 0x0d, 0, TYPE, REFERENCE, OFFSET, BYTE
	abbreviation 12, 0x15, 1
	abbreviation 13, 0x05, 0, TYPE, REFERENCE
	abbreviation 14, 0x13, 1, NAME, STRING, SIZE, BYTE
	abbreviation 15, 0x0d, 0, NAME, STRING, TYPE, REFERENCE, OFFSET, BYTE
	.byte 0

.macro whole_function; .quad .Lcode; .byte 2; .endm
.macro reference label; .long \label - .Lunit; .endm
	.Lcode = f

.macro unit
	.section .debug_info
.Lunit:	.long .Lend - .Lunit - 4
	.short 4
	.long 0
	.byte 8, 1
	.asciz "a.c"
	whole_function
.endm
.macro end_unit; .byte 0; .Lend:; .endm

# `end` closes a function, a block, a structure or a signature.
.macro end; .byte 0; .endm
.macro function; .byte 2; .asciz "f"; whole_function; .endm
.macro copy_of origin; .byte 3; reference \origin; whole_function; .endm
.macro block; .byte 4; whole_function; .endm
# `p`, in rdi.
.macro parameter type; .byte 5; .asciz "p"; reference \type; .byte 1, 0x55; .endm
.macro long; .byte 6; .asciz "long"; .byte 8, 5; .endm
.macro typedef type; .byte 7; .asciz "t"; reference \type; .endm
.macro pointer type; .byte 8; reference \type; .endm
.macro array type; .byte 9; reference \type; .endm
.macro structure; .byte 10, 8; .endm
.macro member type; .byte 11; reference \type; .byte 0; .endm
.macro named_structure; .byte 14; .asciz "s"; .byte 32; .endm
.macro named_member type; .byte 15; .asciz "x"; reference \type; .byte 0; .endm
.macro signature; .byte 12; .endm
.macro takes type; .byte 13; reference \type; .endm
