"""Stochastic process models: nets and trees that give each trace a probability."""
