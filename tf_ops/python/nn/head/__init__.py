"""An output layer and its cross-entropy, computed together."""
