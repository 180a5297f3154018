"""One reader for each corpus format. Each takes a path and returns a `Corpus`."""
