"""Whitening and independent component analysis."""
