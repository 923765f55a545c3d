"""Choosing features by what they tell about a class, and classifiers to check the choice."""
