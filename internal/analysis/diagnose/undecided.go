package diagnose

// DumpMayDecide reports whether the kernels that run could name a rank where the verdict has not.
func (v Verdict) DumpMayDecide() bool {
	return v.Kind == Unknown && v.Unseen.Count == 0 && (len(v.Suspects) > 1 || v.Waiting.Count > 1 && len(v.Suspects) == 0 && v.Graph != "")
}
