package straggler

import (
	"math"
	"slices"
)

func mapped[T, U any](items []T, f func(T) U) []U {
	results := make([]U, len(items))
	for i, item := range items {
		results[i] = f(item)
	}
	return results
}

func mean(values []float64) (m float64) {
	for _, v := range values {
		m += v / float64(len(values))
	}
	return m
}

// middle is the two middle values, which are the same for an odd number. With either, half may be unusual.
type middle struct{ low, high float64 }

func middleOf(values []float64) middle {
	sorted := slices.Sorted(slices.Values(values))
	return middle{sorted[(len(sorted)-1)/2], sorted[len(sorted)/2]}
}

// spread is a standard deviation that a few unusual values do not move.
func spread(values []float64) float64 {
	const perMedianDeviation = 1.48
	centre := middleOf(values).high
	return perMedianDeviation * middleOf(mapped(values, func(v float64) float64 { return math.Abs(v - centre) })).low
}

// leads gives, for each row and block, how far the others' mean is above the row.
func leads(rows [][]float64) [][]float64 {
	sums := make([]float64, len(rows[0]))
	for _, row := range rows {
		for b, v := range row {
			sums[b] += v
		}
	}
	return mapped(rows, func(row []float64) []float64 {
		lead := make([]float64, len(row))
		for b, v := range row {
			lead[b] = (sums[b]-v)/float64(len(rows)-1) - v
		}
		return lead
	})
}

// beyondChance is how many standard errors a lead must be. Those are themselves in doubt with few
// replicas, whose load varies on its own.
func beyondChance(replicas int) float64 {
	return leastErrors + 16/float64(min(max(replicas-1, 1), 16))
}

const leastErrors = 5

// varianceOfMean is that of a row of blocks. Those cut steps at random, which evens out over a batch of them.
func varianceOfMean(row []float64) (variance float64) {
	const batch = 4
	m, batches := mean(row), len(row)-batch+1
	for b := range batches {
		variance += math.Pow(mean(row[b:b+batch])-m, 2) * batch / float64(batches*(len(row)-batch))
	}
	return variance
}

// steadiness is how many standard errors each row is below the others. Load that moves among the
// rows counts against all of them.
func steadiness(rows [][]float64) []float64 {
	rows = leads(rows)
	variances := mapped(rows, varianceOfMean)
	pooled, result := mean(variances), make([]float64, len(rows))
	for i, row := range rows {
		result[i] = mean(row) / math.Sqrt(max(variances[i], pooled, 1e-9))
	}
	return result
}
