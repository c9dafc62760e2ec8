"""What takes the step for a Keras 3 or Keras 2 optimizer, and keeps track of its state."""
