"""Runs two models side by side, and compares what they compute."""
