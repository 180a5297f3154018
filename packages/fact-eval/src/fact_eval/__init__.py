"""The scorer for event factuality: labels, records, output formats, metrics and significance."""
