"""The text formats: a header of their own, then a body that one reader and one writer share."""
