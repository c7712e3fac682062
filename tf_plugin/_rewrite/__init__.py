"""`tf-plugin optimize`."""
