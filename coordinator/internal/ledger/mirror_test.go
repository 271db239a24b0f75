package ledger_test

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/encoding/prototext"

	"chunkline/coordinator/api/wire"
	"chunkline/source/chunk"
)

// In a transcript, the path "manifest" is that of the manifest of the mirror at "app". These lines are about that mirror.
//
//	mirrored NAME CONTENT              like file, for one of its files or manifests
//	deliver NAME                       the same, whole from memory, and written
//	W compared [FIELDS]                the end of W's comparison
//	W remove PATH...                   what that asks to have removed
//	mirror                             how it stands
const manifestName, mirrorPrefix = "manifest", "app"

func (a *actor) actOnMirrors(words []string) (answers []string, known bool) {
	switch worker := words[0]; {
	case words[0] == "mirrored":
		a.contents[words[1]], a.lineages[words[1]] = words[2], chunk.MirrorID(mirrorPrefix)
	case words[0] == "deliver":
		a.act([]string{"mirrored", words[1], "x"})
		if answers = a.act([]string{"deliverer", "whole", words[1], "0", "x"}); len(answers) == 2 {
			a.act([]string{"deliverer", "write"})
			answers = nil
		}
	case words[0] == "mirror":
		for _, m := range a.ledger.Status().Mirrors {
			answers = append(answers, strings.TrimSpace(fmt.Sprintf("%s is %s, applied %q, lacks %d, wants %v %s", m.Manifest.ID, m.State, m.Applied.ID, m.Lacks, m.Wanted, m.Reason)))
		}
	case len(words) > 1 && words[1] == "compared":
		fields := fmt.Sprintf("key {%s} compared {%s}", prototext.Format(a.compared[worker]), strings.Join(words[2:], " "))
		a.act([]string{worker, "finish", fields})
		return a.actOnMirrors([]string{"mirror"})
	case len(words) > 1 && words[1] == "remove":
		op := &wire.Remove{Token: a.tokens[worker], Manifest: a.compared[worker], Paths: words[2:]}
		answers = describe(a.apply(worker, &wire.Op{Kind: &wire.Op_Remove{Remove: op}}))
	default:
		return nil, false
	}
	return answers, true
}
