"""The network: an encoder, span pooling, and the heads on top."""
