"""Slow forms of the maps, written straight from their definitions."""

import numpy as np


def lattice_distances(lattice):
    if lattice.distance == "hops":
        return hops(lattice)
    return np.linalg.norm(offsets(lattice), {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}[lattice.distance], -1)


def offsets(lattice):
    positions = lattice.positions.numpy()
    apart = abs(positions[:, None] - positions)
    if lattice.wrap:
        steps = {"rectangular": (1, 1), "triangular": (3**0.5 / 2, 1.5)}.get(lattice.topology, (1, 3**0.5 / 2))
        sides = np.array(lattice.shape[::-1])
        apart = np.minimum(apart, abs(np.where(sides > 1, steps * sides, np.inf) - apart))
    return apart


def hops(lattice):
    """Shortest paths between units that lie one apart, before any random shift."""
    regular = type(lattice)(lattice.shape, lattice.topology.replace("random", "hexagonal"), lattice.wrap)
    paths = np.where(np.isclose(np.linalg.norm(offsets(regular), axis=-1), 1), 1, np.inf)
    np.fill_diagonal(paths, 0)
    for via in range(len(paths)):
        paths = np.minimum(paths, paths[:, via, None] + paths[via])
    return paths


def distances(row, weights, metric="euclidean"):
    seen = ~np.isnan(row)
    row, weights = row[seen], weights[:, seen]
    if metric == "cosine":
        return 1 - weights @ row / np.linalg.norm(row) / np.linalg.norm(weights, axis=1)
    return np.linalg.norm(weights - row, axis=1)


def batch_som(x, weights, lattice, radii, neighbourhood="gaussian", metric="euclidean", row_weights=None):
    apart = lattice_distances(lattice)
    for radius in radii:
        h = np.exp(-(apart**2) / (2 * radius**2)) if neighbourhood == "gaussian" else apart <= radius + 1e-9
        total, mass = np.zeros_like(weights), np.zeros_like(weights)
        for n, row in enumerate(x):
            pull = h[distances(row, weights, metric).argmin(), :, None] * (1 if row_weights is None else row_weights[n])
            total += pull * np.nan_to_num(row)
            mass += pull * ~np.isnan(row)
        weights = np.divide(total, mass, out=weights.copy(), where=mass > 0)
    return weights


def recurrent_winners(x, weights, leak):
    y, winners = np.zeros_like(weights), []
    for row in x:
        y = (1 - leak) * y + leak * (row - weights)
        winners.append((y**2).sum(1).argmin())
    return winners


def temporal_kohonen_winners(x, weights, decay):
    v, winners = np.zeros(len(weights)), []
    for row in x:
        v = decay * v - ((row - weights) ** 2).sum(1) / 2
        winners.append(v.argmax())
    return winners


def recursive_winners(x, weights, contexts, alpha, beta):
    y, winners = np.zeros(len(weights)), []
    for row in x:
        errors = alpha * ((row - weights) ** 2).sum(1) + beta * ((y - contexts) ** 2).sum(1)
        y = np.exp(-errors)
        winners.append(errors.argmin())
    return winners
