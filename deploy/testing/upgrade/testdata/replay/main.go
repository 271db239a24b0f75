// Replay applies log entries to an empty ledger, and prints the SHA-256 of the
// ledger's snapshot after each. The entries come on standard input, as a JSON array.
// It is built in both releases' trees, so it may use only what both export.
package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"chunkline/coordinator/ledgertest"
)

func main() {
	var entries [][]byte
	if err := json.NewDecoder(os.Stdin).Decode(&entries); err != nil {
		log.Fatal(err)
	}
	l := ledgertest.New()
	for _, entry := range entries {
		if _, err := l.Apply(entry); err != nil {
			log.Fatal(err)
		}
		sum := sha256.New()
		if err := l.Snapshot().Write(sum); err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%x\n", sum.Sum(nil))
	}
}
