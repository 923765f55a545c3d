"""Models dedicated to one long series, in its own units: the search of the 1998 paper, with larger maps."""
