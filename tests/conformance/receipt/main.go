// Checks a receipt's signature and proof with Go's own note and tlog packages, and prints its entry.
//
//	receipt ARCHIVE_PUBLIC_KEY FILE
package main

import (
	"encoding/base64"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	head, signed, _ := strings.Cut(string(must(os.ReadFile(os.Args[2]))), "\n\n")
	lines := strings.Split(head, "\n")
	if len(lines) < 3 || lines[0] != "c2sp.org/tlog-proof@v1" {
		log.Fatal("not a tlog-proof")
	}
	entry := must(base64.StdEncoding.DecodeString(strings.TrimPrefix(lines[1], "extra ")))
	index := must(strconv.ParseInt(strings.TrimPrefix(lines[2], "index "), 10, 64))
	var proof tlog.RecordProof
	for _, line := range lines[3:] {
		proof = append(proof, must(tlog.ParseHash(line)))
	}

	keys := note.VerifierList(must(note.NewVerifier(os.Args[1])))
	checkpoint := strings.Split(must(note.Open([]byte(signed), keys)).Text, "\n")
	size := must(strconv.ParseInt(checkpoint[1], 10, 64))
	root := must(tlog.ParseHash(checkpoint[2]))
	if err := tlog.CheckRecord(proof, size, root, index, tlog.RecordHash(entry)); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", entry)
}
