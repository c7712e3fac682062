"""Reading a model's files, and writing them safely."""
