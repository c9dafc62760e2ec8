"""Tables that are keyed by raw ids: the map from ids to rows, and the layers on it."""
