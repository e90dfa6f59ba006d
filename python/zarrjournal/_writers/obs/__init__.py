"""Appending an AnnData along obs."""
