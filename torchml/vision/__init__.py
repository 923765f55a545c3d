"""Grouping pictures on a map: three kinds of features, a metric learned from the folder, and a SOM."""
