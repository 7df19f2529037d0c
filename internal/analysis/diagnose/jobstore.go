package diagnose

// StoreHost is the host of the job's own store.
type StoreHost struct {
	Name string
	// Lost says that the store no longer answers. Otherwise it hears from no other host.
	Lost bool
}

// suspectStoreHost returns it where trouble with it explains why ranks are not heard, or nil.
// From either side of a cut it looks as if the other side had failed, so it is no more than a suspect.
func suspectStoreHost(d *Diagnosis) *StoreHost {
	v := &d.Verdict
	hardwareIsNamed := v.Remedy != nil && v.Remedy.Action == Exclude
	if len(d.Culprits) > 0 || v.Unseen.Count == 0 || v.Kind == InPhase || hardwareIsNamed {
		return nil
	}
	host, heard, silent := &StoreHost{}, map[string]bool{}, map[string]bool{}
	for _, r := range d.Ranks {
		if p := r.Process; p.Liveness == Silent {
			silent[p.Process.Host] = true
		} else if heard[p.Process.Host] = true; p.JobStore != nil {
			host.Name, host.Lost = p.JobStore.Host, host.Lost || p.JobStore.Lost
		}
	}
	isGone := host.Lost && !heard[host.Name]
	isAlone := !host.Lost && heard[host.Name] && len(silent) > 0 && !silent[host.Name]
	if len(heard) > 1 || !isGone && !isAlone {
		return nil
	}
	return host
}
