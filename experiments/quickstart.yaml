title: Quickstart, on synthetic ratings
data:
  synthetic: {ratings: 300000}
refit: true
members:
  brismf: {model: brismf, factors: 200, epochs: 40, corrections: [q, s1, s2]}
  semipositive: {model: semposmf, factors: 200, epochs: 40, corrections: [s2]}
  gibbs: {model: gibbs, epochs: 60}
blends:
  all: {method: least-squares}
