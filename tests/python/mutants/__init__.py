"""Plants seeded faults in rewritten models, to see what `verify` makes of them."""
