"""Labelled text: sentences and attitudes in a form that a person can read, correct and diff."""
