package api

import "strings"

// StoreFinding is something that workers found when they probed the store.
type StoreFinding struct{ Workers, Sentence string }

// StoreFindings gives each finding once, with the workers that made it.
func StoreFindings(workers []Worker) (findings []StoreFinding) {
	var sentences []string
	finders := map[string][]string{}
	for _, w := range workers {
		for _, sentence := range w.Store {
			if finders[sentence] == nil {
				sentences = append(sentences, sentence)
			}
			finders[sentence] = append(finders[sentence], w.ID)
		}
	}
	for _, sentence := range sentences {
		who := strings.Join(finders[sentence], ", ")
		if len(workers) > 1 && len(finders[sentence]) == len(workers) {
			who = "every worker"
		}
		findings = append(findings, StoreFinding{who, sentence})
	}
	return findings
}
