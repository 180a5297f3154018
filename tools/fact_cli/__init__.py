"""The `fact` command."""
