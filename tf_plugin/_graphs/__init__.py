"""Graphs in memory: optimizing, signing and comparing them."""
