"""Restricted Boltzmann machines for ratings (Salakhutdinov, Mnih and Hinton 2007)."""
