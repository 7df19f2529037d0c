package straggler_test

import (
	"math"
	"math/rand/v2"
	"slices"
)

// model is a training job: a 1F1B pipeline of tensor-parallel layers, whose replicas reduce their gradients.
type model struct {
	tensor, data, pipeline int
	microbatches, layers   int
	// buckets above 1 are reduced beside the last backward pass. They differ in size unless alike is set.
	buckets int
	alike   bool
	// blocking says that the other collectives are on the default stream.
	blocking bool
	// step is a rank's computation in one, and transfer the part of that which a layer's collective takes.
	step, transfer float64
	// jitter varies each kernel, skew each GPU for good, and moving each replica's load in each step.
	jitter, skew, moving float64
	// lastStage is the share of work that it has more.
	lastStage float64
	// loading is the share of a step that the hosts take for a batch, beyond the usual.
	loading float64
	// inStep says that the hosts' clocks agree, so that their watchdogs tick together.
	inStep bool
	faults []fault
}

type fault struct {
	span
	rank   int
	by     float64
	onHost bool
	// declared puts the host's delay in a phase.
	declared bool
}

func (m model) size() int { return m.tensor * m.data * m.pipeline }

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomModel(random *rand.Rand) model {
	m := model{
		tensor: pick(random, 1, 2, 4), data: pick(random, 2, 2, 3, 4, 8), pipeline: pick(random, 1, 1, 2, 4),
		microbatches: 1, layers: pick(random, 4, 8), buckets: pick(random, 1, 4, 8), blocking: pick(random, true, false),
		step: 0.1 * math.Pow(20, random.Float64()), transfer: 0.02 + 0.13*random.Float64(),
		jitter: 0.01 + 0.04*random.Float64(), skew: 0.007, moving: pick(random, 0, 0.005, 0.01), lastStage: 0.05 * random.Float64(),
	}
	if m.alike = random.IntN(4) == 0; m.pipeline > 1 {
		m.microbatches, m.step = 4*m.pipeline, max(m.step, 0.5)
	}
	return m
}

type gpu struct {
	*history
	tensor, data, pipeline *member
	// now is the time on its compute stream, and reduced that on the stream of its buckets.
	now, reduced, slowness float64
	ready                  []float64
}

type run struct {
	model
	random *rand.Rand
	// slices are by replica and stage. Each is a tensor group.
	slices [][][]*gpu
	all    []*gpu
}

func (m model) run(random *rand.Rand, until float64) (histories []*history) {
	r := &run{model: m, random: random, slices: make([][][]*gpu, m.data)}
	for d := range m.data {
		r.slices[d] = make([][]*gpu, m.pipeline)
	}
	for rank := range m.size() {
		t, d, p := rank%m.tensor, rank/m.tensor%m.data, rank/m.tensor/m.data
		g := &gpu{history: &history{rank: rank, inStep: m.inStep}, slowness: 1 + m.skew*min(max(random.NormFloat64(), -2), 2)}
		g.tensor, g.data = g.join("tp", rank/m.tensor, t, m.tensor), g.join("dp", p*m.tensor+t, d, m.data)
		if g.pipeline = g.join("pp", d*m.tensor+t, p, m.pipeline, p-1, p+1); p == m.pipeline-1 && p > 0 {
			g.slowness *= 1 + m.lastStage
		}
		r.slices[d][p], r.all, histories = append(r.slices[d][p], g), append(r.all, g), append(histories, g.history)
	}
	for r.all[0].now < until {
		r.load()
		for _, stages := range r.slices {
			r.passes(stages, max(1+m.moving*random.NormFloat64(), 0.3))
		}
		r.reduce()
	}
	return histories
}

// load has the hosts fetch a batch. Now and then one collects garbage, and rank 0 saves a checkpoint.
func (r *run) load() {
	for _, g := range r.all {
		delay := r.step*0.02*(1+0.2*r.random.NormFloat64()) + r.step*r.loading
		if r.random.Float64() < r.step/300 {
			delay += 0.05 + 0.15*r.random.Float64()
		}
		if g.rank == 0 && r.random.Float64() < r.step/1800 {
			delay += 5
		}
		for _, f := range r.faults {
			if f.onHost && f.strikes(g) {
				if delay += f.by * r.step; f.declared {
					g.inPhase = append(g.inPhase, span{g.now, g.now + f.by*r.step})
				}
			}
		}
		g.onHost, g.now, g.ready = append(g.onHost, span{g.now, g.now + delay}), g.now+delay, nil
	}
}

func (f fault) strikes(g *gpu) bool { return f.rank == g.rank && f.begin <= g.now && g.now < f.end }

func (r *run) compute(g *gpu, seconds float64) {
	for _, f := range r.faults {
		if !f.onHost && f.strikes(g) {
			seconds *= 1 + f.by
		}
	}
	g.now += seconds * g.slowness * (1 + r.jitter*r.random.NormFloat64())
}

// passes runs one replica's microbatches.
func (r *run) passes(stages [][]*gpu, load float64) {
	const forward, backward = 0, 1
	// sent is by direction, stage and microbatch.
	sent := [2][][]float64{make([][]float64, len(stages)), make([][]float64, len(stages))}
	for len(sent[backward][0]) < r.microbatches {
		for p, slice := range stages {
			forwards, backwards := len(sent[forward][p]), len(sent[backward][p])
			way, batch, from := forward, forwards, p-1
			if forwards == r.microbatches || forwards-backwards >= len(stages)-p {
				way, batch, from = backward, backwards, p+1
			}
			receives := from >= 0 && from < len(stages)
			if batch == r.microbatches || receives && len(sent[way][from]) <= batch {
				continue
			}
			for _, g := range slice {
				if receives {
					g.wait(g.pipeline, max(g.now, sent[way][from][batch])+1e-4, 1, r.blocking)
				}
			}
			r.pass(slice, load*r.step*float64(1+way)/3/float64(r.microbatches), way == backward && batch == r.microbatches-1)
			sent[way][p] = append(sent[way][p], slice[0].now)
		}
	}
}

func (g *gpu) wait(m *member, end float64, call uint32, blocking bool) {
	g.launches, g.now = append(g.launches, launch{span{g.now, end}, m, call, blocking, false}), end
}

func (r *run) pass(slice []*gpu, seconds float64, last bool) {
	layers := max(r.layers, r.buckets)
	for layer := range layers {
		var end float64
		for _, g := range slice {
			r.compute(g, seconds/float64(layers))
			end = max(end, g.now+r.transfer*seconds/float64(layers))
		}
		for _, g := range slice {
			if len(slice) > 1 {
				g.wait(g.tensor, end, 2, r.blocking)
			}
			if last && (layer+1)%(layers/r.buckets) == 0 {
				g.ready = append(g.ready, g.now)
			}
		}
	}
}

func (r *run) reduce() {
	for p := range r.pipeline {
		for t := range r.tensor {
			var group []*gpu
			for d := range r.data {
				group = append(group, r.slices[d][p][t])
			}
			for bucket := range r.buckets {
				var begins []float64
				for _, g := range group {
					begins = append(begins, max(g.ready[bucket], g.reduced))
				}
				end, call := slices.Max(begins)+r.transfer*r.step/float64(r.buckets), uint32(3)
				if !r.alike && bucket == r.buckets-1 {
					call++
				}
				for i, g := range group {
					g.launches, g.reduced = append(g.launches, launch{span{begins[i], end}, g.data, call, r.blocking && r.buckets == 1, false}), end
				}
			}
		}
	}
	for _, g := range r.all {
		g.now = g.reduced
		r.compute(g, 0.03*r.step)
	}
}
