"""`tf-plugin profile`."""
