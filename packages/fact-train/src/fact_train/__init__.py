"""Training and prediction for event factuality, with generative Flan-T5 models."""
