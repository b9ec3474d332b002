package main

import (
	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protowire"
)

// The fields of Record.body run from firstBody to lastBody.
const firstBody, sealField, lastBody = 4, 15, 40

// The decoder writes no more than its buffer holds. NewReader fails only on a bad option.
var decoder, _ = zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxWindow(1<<31))

type chunk struct {
	raw, count uint32
	first      uint64
	seals      byte
	stored     []byte
}

// parseChunk takes a descriptor's body and the zstd frame after it.
func parseChunk(in []byte) chunk {
	return chunk{le.Uint32(in[8:]), le.Uint32(in[12:]), le.Uint64(in[16:]), in[24], in[25:]}
}

func (c chunk) wellFormed() bool { return c.raw <= 16*mib && c.count >= 1 && c.seals <= 1 }

// holdsItsRecords decodes the chunk and holds it to its descriptor.
func (c chunk) holdsItsRecords() bool {
	if !isOneFrame(c.stored) {
		return false
	}
	raw, err := decoder.DecodeAll(c.stored, make([]byte, 0, c.raw))
	if err != nil || len(raw) != int(c.raw) {
		return false
	}
	for left := c.count; left > 0; left-- {
		if len(raw) == 0 || raw[0] != 0x0A {
			return false
		}
		record, n := protowire.ConsumeBytes(raw[1:])
		shortest := n == protowire.SizeBytes(len(record))
		if !shortest || len(record) > 8*mib || isSeal(record) != (left == 1 && c.seals == 1) {
			return false
		}
		raw = raw[1+n:]
	}
	return len(raw) == 0
}

// isOneFrame walks the blocks (RFC 8878, section 3.1.1.2), because DecodeAll would go on into
// further frames.
func isOneFrame(in []byte) bool {
	var header zstd.Header
	if header.Decode(in) != nil || header.Skippable || header.DictionaryID != 0 {
		return false
	}
	at := header.HeaderSize
	for last := false; !last; {
		if at+3 > len(in) {
			return false
		}
		block := int(in[at]) | int(le.Uint16(in[at+1:]))<<8
		size := block >> 3
		if runLength := block>>1&3 == 1; runLength {
			size = 1
		}
		at, last = at+3+size, block&1 == 1
	}
	if header.HasCheckSum {
		at += 4
	}
	return at == len(in)
}

// isSeal looks only at the record's own fields, since one that does not parse is not damage.
// Of several bodies the last counts, as in any oneof.
func isSeal(record []byte) (seal bool) {
	for len(record) > 0 {
		field, wireType, n := protowire.ConsumeField(record)
		if n < 0 {
			return false
		}
		if field >= firstBody && field <= lastBody && wireType == protowire.BytesType {
			seal = field == sealField
		}
		record = record[n:]
	}
	return seal
}
