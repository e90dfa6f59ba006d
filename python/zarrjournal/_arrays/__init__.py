"""The cells of one array: indexing, types, and their way to and from the owner."""
