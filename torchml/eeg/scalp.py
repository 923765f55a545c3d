"""The scalp seen from above, and values between the electrodes."""

import numpy as np
from scipy.special import xlogy

HEAD_RADIUS = 0.5  # of the disc that holds the electrodes
MARGIN = 1.02  # keeps the outermost electrode inside the disc
FEWEST_FOR_A_SPHERE = 8  # fewer electrodes seldom surround the head


def centred(positions: np.ndarray) -> np.ndarray:
    """About the centre c of the sphere that fits them best: |p|^2 = 2 p.c + constant. MNE's origin is at the ears."""
    if len(positions) < FEWEST_FOR_A_SPHERE:
        return positions
    terms = np.column_stack([2 * positions, np.ones(len(positions))])
    solution = np.linalg.lstsq(terms, np.sum(positions**2, axis=1))[0]
    return positions - solution[:3]


def flat_positions(positions: np.ndarray) -> np.ndarray:
    """(right, front, up) as (right, front), at a distance from the middle that grows with the angle from the vertex."""
    right, front, up = positions.T
    radius = np.arctan2(np.hypot(right, front), up) / np.pi
    radius *= HEAD_RADIUS / max(MARGIN * radius.max(), HEAD_RADIUS)
    angle = np.arctan2(front, right)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)


def scalp_maps(values: np.ndarray, positions: np.ndarray, side: int) -> np.ndarray:
    """(electrodes, maps) as (maps, back to front, left to right), by biharmonic splines (Sandwell 1987)."""
    electrodes = positions[:, 0] + 1j * positions[:, 1]
    across = np.linspace(-HEAD_RADIUS, HEAD_RADIUS, side)
    pixels = (across + 1j * across[:, None]).ravel()
    weights = np.linalg.lstsq(_green(electrodes, electrodes), values)[0]
    return (_green(pixels, electrodes) @ weights).T.reshape(-1, side, side)


def _green(points: np.ndarray, electrodes: np.ndarray) -> np.ndarray:
    """d^2 (log d - 1) of each distance d."""
    distances = np.abs(points[:, None] - electrodes)
    return xlogy(distances**2, distances) - distances**2
