"""The mathematics: grids, operators, terms, noise, and the least-squares problem."""
