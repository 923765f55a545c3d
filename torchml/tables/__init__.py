"""Tables as analysts have them: columns of amounts and of categories, made ready for a map or a selection."""
