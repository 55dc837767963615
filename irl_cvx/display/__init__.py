"""Showing programs, results and progress."""
