"""The plugin inside a running TensorFlow."""
