"""Models. Arrays of positions in, predictions out: no files, ids, YAML or Ray."""
