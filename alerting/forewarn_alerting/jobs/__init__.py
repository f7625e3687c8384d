"""Getting jobs into the store: from the feed, from their series, and from sacct's text."""
