"""Prediction on files: reading inputs, splitting documents, and long jobs."""
