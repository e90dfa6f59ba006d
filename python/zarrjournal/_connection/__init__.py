"""Reaching the owner of a store, and the calls to it. Nothing here knows an array's cells."""
