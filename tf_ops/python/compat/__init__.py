"""Every private name of TensorFlow, Keras and tf_keras, and what differs between their versions."""
