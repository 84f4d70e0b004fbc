#include "symbols/cfi_x86_decode.h"

#include "base/cursor.h"
#include "base/mem.h"

// What follows each opcode:
//   . nothing   b 1 byte   w 2 bytes   z 2 or 4   v 2, 4 or 8   o 8     p it is a prefix
//   m ModRM     B and 1    Z and 2 or 4   t ModRM, and an immediate for `test`   x refused
static const char plain_map[256] = "mmmmbzxxmmmmbzxxmmmmbzxxmmmmbzxx"
				   "mmmmbzpxmmmmbzpxmmmmbzpxmmmmbzpx"
				   "pppppppppppppppp................"
				   "xxxmppppzZbB....bbbbbbbbbbbbbbbb"
				   "BZxBmmmmmmmmmmmm..........x....."
				   "oooo....bz......bbbbbbbbvvvvvvvv"
				   "BBw.xxBZx.xxxbxxmmmmxxx.mmmmmmmm"
				   "bbbbbbbbzzxb....pxppx.tt......mm";
static const char escape_map[256] = "mmmmx.xxxxxxxm.Bmmmmmmmmmmmmmmmm"
				    "xxxxxxxxmmmmmmmm....xxxxmxBxxxxx"
				    "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm"
				    "mmmmmmmmmmmmmmmmBBBBmmm.mmmmmmmm"
				    "zzzzzzzzzzzzzzzzmmmmmmmmmmmmmmmm"
				    "xx.mBmxxxxxmBmmmmmmmmmmmmxBmmmmm"
				    "mmBmBBBm........mmmmmmmmmmmmmmmm"
				    "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmx";

enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };

static unsigned dwarf_number(unsigned field, bool extended)
{
	static const uint8_t numbers[] = { 0, 2, 1, 3, 7, 6, 4, 5 };
	return extended ? 8 + (field & 7) : numbers[field & 7];
}

static int64_t take_signed(struct cursor *c, unsigned size)
{
	if (size == 1)
		return (int8_t)cursor_u8(c);
	if (size == 2)
		return (int16_t)cursor_u16(c);
	return size == 4 ? (int32_t)cursor_u32(c) : (int64_t)cursor_u64(c);
}

// Reads on from the opcode's first byte, and returns the letter for what follows.
static char take_opcode(struct cursor *c, uint8_t first, struct x86_instruction *out)
{
	out->opcode = first;
	if (first == 0x0f) {
		uint8_t second = cursor_u8(c);
		out->opcode = 0x100 + second;
		if (second == 0x38 || second == 0x3a)
			cursor_u8(c);
		return escape_map[second];
	}
	if (first != 0xc4 && first != 0xc5 && first != 0x62)
		return plain_map[first];
	unsigned map = cursor_u8(c) & 7; // VEX or EVEX.
	cursor_take(c, first == 0xc5 ? 0 : first == 0xc4 ? 1 : 2, 1);
	uint8_t last = cursor_u8(c);
	out->opcode = 0x200;
	if (first == 0xc5 || map == 1)
		return escape_map[last];
	return map == 3 ? 'B' : 'm';
}

static void take_modrm(struct cursor *c, unsigned rex, struct x86_instruction *out)
{
	unsigned modrm = cursor_u8(c), mode = modrm >> 6, base = modrm & 7;
	out->group = modrm >> 3 & 7;
	out->reg = dwarf_number(out->group, rex & REX_R);
	out->direct = mode == 3;
	out->pc_relative = mode == 0 && base == 5;
	bool indexed = false;
	if (!out->direct && base == 4) {
		unsigned sib = cursor_u8(c);
		base = sib & 7;
		indexed = (sib >> 3 & 7) != 4 || (rex & REX_X);
	}
	bool baseless = mode == 0 && base == 5;
	out->base = indexed || baseless ? X86_NO_BASE : dwarf_number(base, rex & REX_B);
	if (mode == 1 || mode == 2 || baseless)
		out->displacement = take_signed(c, mode == 1 ? 1 : 4);
}

static unsigned immediate_size(char letter, const struct x86_instruction *in)
{
	unsigned word = in->narrow && !in->wide ? 2 : 4;
	switch (letter) {
	case 'b':
	case 'B':
		return 1;
	case 'w':
		return 2;
	case 'z':
	case 'Z':
		return word;
	case 'v':
		return in->wide ? 8 : word;
	case 'o':
		return 8;
	case 't':
		return in->group > 1 ? 0 : in->opcode & 1 ? word : 1;
	default:
		return 0;
	}
}

bool x86_decode(const struct code *code, uint64_t address, struct x86_instruction *out)
{
	const uint8_t *bytes = code_at(code, address, 1);
	if (!bytes)
		return false;
	struct cursor c = cursor_over(bytes, MIN(X86_MAX_LENGTH, code->bytes + code->size - bytes));
	*out = (struct x86_instruction){ .base = X86_NO_BASE };
	unsigned rex = 0;
	uint8_t first = cursor_u8(&c);
	for (; plain_map[first] == 'p'; first = cursor_u8(&c)) {
		rex = (first & 0xf0) == 0x40 ? first : 0;
		out->narrow |= first == 0x66;
	}
	out->wide = rex & REX_W;
	out->reg = dwarf_number(first, rex & REX_B);
	char letter = take_opcode(&c, first, out);
	if (letter == 'm' || letter == 'B' || letter == 'Z' || letter == 't')
		take_modrm(&c, rex, out);
	unsigned size = immediate_size(letter, out);
	out->immediate = size ? take_signed(&c, size) : 0;
	out->length = c.pos;
	return letter != 'x' && !c.overrun && (first != 0x8f || !out->group); // That would be XOP.
}
