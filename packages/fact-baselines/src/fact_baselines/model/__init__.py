"""The neural network: an encoder, span pooling, and the heads. `network.py` joins them."""
