"""Fuzzy ARTMAP as Carpenter et al. (1992) state it: one row and one category at a time."""

import numpy as np


def circle_in_a_square(n, seed):
    points = np.random.default_rng(seed).random((n, 2))
    return points, (((points - 0.5) ** 2).sum(1) < 0.5 / np.pi).astype(int)


class LiteralARTMAP:
    def __init__(self, x, labels, vigilance=0.75, alpha=0.001, beta=1.0, epochs=1):
        self.low, self.high, self.alpha = x.min(0), x.max(0), alpha
        self.weights, self.classes = [], []
        for _ in range(epochs):
            for row, label in zip(x, labels, strict=True):
                self.learn(self.code(row), label, vigilance, beta)

    def code(self, row):
        a = np.clip((row - self.low) / (self.high - self.low), 0, 1)
        return np.concatenate([a, 1 - a])

    def choice(self, coded, w):
        return np.minimum(coded, w).sum() / (self.alpha + w.sum())

    def learn(self, coded, label, rho, beta):
        candidates = [*self.weights, np.ones_like(coded)]
        for j in sorted(range(len(candidates)), key=lambda j: -self.choice(coded, candidates[j])):
            if j == len(self.weights):
                self.weights.append(coded)
                self.classes.append(label)
                return
            w = candidates[j]
            match = np.minimum(coded, w).sum() / coded.sum()
            if match >= rho and self.classes[j] == label:
                self.weights[j] = beta * np.minimum(coded, w) + (1 - beta) * w
                return
            if match >= rho:
                rho = match + 1e-6

    def predict(self, x):
        rows = map(self.code, x)
        return np.array([self.classes[np.argmax([self.choice(row, w) for w in self.weights])] for row in rows])
