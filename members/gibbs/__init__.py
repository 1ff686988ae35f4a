"""The flagship: a Bayesian factorization with implicit feedback, time effects and ordered-probit ratings."""
