"""`tf-plugin report`."""
