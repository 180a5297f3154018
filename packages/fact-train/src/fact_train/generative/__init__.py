"""The generative family: T5 models that write attitudes as text."""
