"""Span-head models and combiners for event factuality."""
