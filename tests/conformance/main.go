// Conformance is a second reader of packs, written from spec/format.md alone so that the
// spec is shown to be enough. Given a pack, it prints how the pack ends and the number of
// records that valid checkpoints cover. It stops at the first trouble and trusts no key.
package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"regexp"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

// An ending says how a stream ends.
type ending string

const (
	sealed      ending = "sealed"
	unfinished  ending = "unfinished"
	unsupported ending = "unsupported"
	damaged     ending = "damaged"
	notAPack    ending = "not-a-pack"
	more        ending = "" // no trouble so far

	magic = "\x57\x2a\x4d\x18"
	mib   = 1 << 20
)

var (
	le         = binary.LittleEndian
	b64        = base64.StdEncoding
	streamName = regexp.MustCompile(`^[a-z0-9._-]{1,64}$`)
	keyName    = regexp.MustCompile(`^[!-*,-~]{1,128}$`)
	// The least and the greatest length of each kind of body.
	bodySize = map[byte][2]uint32{
		'H': {67, 512}, 'C': {25, 25}, 'A': {37, 36 + 4096 + 64*mib}, 'R': {32, 32}, 'S': {1, 1024},
	}
)

// frame returns the frame that starts the input, which must be one of kinds, and for a
// descriptor its zstd frame too. Each field is judged as soon as it is whole, because only
// bytes that are well formed so far are unfinished.
func frame(in []byte, kinds string) ([]byte, ending) {
	var head [16]byte
	n := copy(head[:], in)
	size, kind := le.Uint32(head[4:]), head[11]
	want := le.AppendUint32(append(le.AppendUint32([]byte(magic), size), 'E', 'V', 'P', kind), ^size)
	switch limits := bodySize[kind]; {
	case !bytes.HasPrefix(want, head[:n]):
		return nil, damaged
	case n < 12:
		return nil, unfinished
	case strings.IndexByte(kinds, kind) < 0 || size < 8+limits[0] || size > 8+limits[1]:
		return nil, damaged
	}
	end := 8 + int(size)
	if kind == 'C' && len(in) >= 24 {
		stored := le.Uint32(in[16:])
		if le.Uint32(in[20:]) != ^stored || stored > 17*mib {
			return nil, damaged
		}
		end += int(stored)
	}
	if len(in) < end {
		return nil, unfinished
	}
	return in[:end], more
}

func cutString(in []byte) (text, rest []byte, ok bool) {
	if len(in) < 4 || uint64(le.Uint32(in)) > uint64(len(in)-4) {
		return nil, nil, false
	}
	return in[4 : 4+le.Uint32(in)], in[4+le.Uint32(in):], true
}

type stream struct {
	origin   string
	verifier note.Verifier
	known    bool // its version and features
	leaves   int64
	hashes   []tlog.Hash
}

func newStream(header []byte) (*stream, bool) {
	name, rest, _ := cutString(header[57:])
	signer, rest, _ := cutString(rest)
	if header[8] > 1 || !streamName.Match(name) || !keyName.Match(signer) || len(rest) > 0 {
		return nil, false
	}
	key, err := note.NewEd25519VerifierKey(string(signer), header[25:57])
	if err != nil {
		return nil, false
	}
	verifier, err := note.NewVerifier(key)
	return &stream{
		origin:   fmt.Sprintf("evpack/%x/%s", header[9:25], name),
		verifier: verifier,
		known:    le.Uint32(header) == 1 && le.Uint32(header[4:]) == 0,
	}, err == nil
}

// ReadHashes makes a stream a tlog.HashReader.
func (s *stream) ReadHashes(indexes []int64) (hashes []tlog.Hash, _ error) {
	for _, index := range indexes {
		hashes = append(hashes, s.hashes[index])
	}
	return hashes, nil
}

func (s *stream) addLeaf(part []byte) {
	sum := sha256.Sum256(part)
	leaf := append([]byte{part[11]}, sum[:]...)
	if part[11] == 'R' {
		leaf = append([]byte{'A'}, part[16:]...)
	}
	hashes, _ := tlog.StoredHashes(s.leaves, leaf, s) // fails only if ReadHashes does
	s.hashes, s.leaves = append(s.hashes, hashes...), s.leaves+1
}

// signs reports whether body is the one valid spelling of a checkpoint of the tree so far.
// note.Open alone would let through further signatures and loose base64.
func (s *stream) signs(body []byte) bool {
	opened, err := note.Open(body, note.VerifierList(s.verifier))
	if err != nil {
		return false
	}
	root, _ := tlog.TreeHash(s.leaves, s)
	signature, _ := b64.DecodeString(opened.Sigs[0].Base64)
	return string(body) == fmt.Sprintf("%s\n%d\n%s\n\n— %s %s\n", s.origin, s.leaves,
		b64.EncodeToString(root[:]), s.verifier.Name(), b64.EncodeToString(signature))
}

// readStream returns what follows a sealed stream, and the records that its checkpoints cover.
func readStream(in []byte) (rest []byte, records uint64, _ ending) {
	var s *stream
	var chunks []chunk // those that await a checkpoint
	unsigned, kinds := 0, "H"
	for {
		part, end := frame(in, kinds)
		if end != more {
			return nil, records, end
		}
		in, kinds = in[len(part):], "CARS"
		kind, body, ok := part[11], part[16:], true
		switch kind {
		case 'H':
			s, ok = newStream(body)
			kinds = "S"
		case 'A':
			name, content, _ := cutString(body[32:])
			ok = len(name) >= 1 && len(name) <= 4096 && len(content) <= 64*mib
		case 'C':
			chunk := parseChunk(body)
			ok = chunk.wellFormed()
			if chunks = append(chunks, chunk); chunk.seals == 1 {
				kinds = "S"
			}
		case 'S':
			ok = s.signs(body)
		}
		if kind != 'S' && kind != 'H' {
			unsigned += len(part)
		}
		if !ok || unsigned > 128*mib {
			return nil, records, damaged
		}
		s.addLeaf(part)
		if kind != 'S' {
			continue
		}
		if !s.known {
			return nil, records, unsupported
		}
		for _, chunk := range chunks {
			if chunk.first != records || !chunk.holdsItsRecords() {
				return nil, records, damaged
			}
			if records += uint64(chunk.count); chunk.seals == 1 {
				return in, records, sealed
			}
		}
		chunks, unsigned = nil, 0
	}
}

func readPack(in []byte) (end ending, total uint64) {
	if !bytes.HasPrefix(in, []byte(magic)) {
		return notAPack, 0
	}
	for streams := 0; streams < 1024; streams++ {
		var records uint64
		in, records, end = readStream(in)
		if total += records; len(in) == 0 {
			return end, total
		}
	}
	return damaged, total
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: conformance PACK")
	}
	pack, err := os.ReadFile(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(readPack(pack))
}
