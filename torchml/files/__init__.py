"""Reading users' files, and writing results and models."""
