package leader

import (
	"fmt"
	"strconv"
	"strings"

	"chunkline/coordinator/api"
)

// awaitedShown is how many senders a gap's problem names.
const awaitedShown = 5

// gapProblems says that files may be missing, and whose word would settle that.
func gapProblems(s api.Status) []string {
	if s.OpenGaps == 0 {
		return nil
	}
	latest, more := s.RecentGaps[0], ""
	if s.OpenGaps > 1 {
		more = fmt.Sprintf(", the latest of %d gaps", s.OpenGaps)
	}
	var names []string
	for _, name := range s.AwaitedSenders[:min(len(s.AwaitedSenders), awaitedShown)] {
		names = append(names, strconv.Quote(name))
	}
	awaited := "no sender has said yet that it owes nothing"
	if more := len(s.AwaitedSenders) + s.MoreAwaitedSenders - awaitedShown; more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	if len(names) > 0 {
		awaited = "these senders have yet to say that they owe nothing: " + strings.Join(names, ", ")
	}
	return []string{fmt.Sprintf("files may be missing, since records of %s partition %d were lost from Kafka (%s)%s; %s. "+
		"A running watch or the next send --changed makes that good; for any other sender, send its files again and run chunkline acknowledge gaps",
		latest.Topic, latest.Partition, latest.Reason, more, awaited)}
}
