"""Running a learner's steps on Lightning. No other package imports Lightning, and this one knows no method."""
