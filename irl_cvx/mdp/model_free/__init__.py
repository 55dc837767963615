"""Working with an MDP that is known only by running it."""
