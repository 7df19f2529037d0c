package report

import "github.com/collwatch/collwatch/internal/analysis/diagnose"

// vocabulary has the words that depend on how a job was seen.
type vocabulary struct {
	notWaiting, hiddenWork, missing string
	// blocked is a format, which takes the call's name.
	blocked, everyRank string
	adviceUnseen       string
}

func vocabularyOf(r *diagnose.Rank) vocabulary {
	v := vocabulary{
		notWaiting:   "is in no watched call",
		hiddenWork:   "work that the files do not show",
		missing:      "left no evidence: it may have failed, or its file may be mislaid",
		blocked:      "host call %q does not return on ",
		everyRank:    "every rank",
		adviceUnseen: "Look at those ranks first. If they are running, check that they are watched and that their records reach the same place.",
	}
	switch r.Process.Origin {
	case diagnose.Logged:
		v.notWaiting = "has logged no timeout"
	case diagnose.Inspected:
		return vocabulary{
			notWaiting:   "is not seen to wait",
			hiddenWork:   "work that cannot be seen from outside",
			missing:      "does not answer RAS: it is stopped, dead or cut off",
			blocked:      "the wait in %s does not end on ",
			everyRank:    "every rank that was seen",
			adviceUnseen: "Look at those ranks first.",
		}
	}
	return v
}
