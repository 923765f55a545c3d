"""Sorting documents into categories, with latent semantic indexing and ICA."""
