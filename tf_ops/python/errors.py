class UsageError(ValueError):
    """A fault in what the user gave. The command line shows it as one line."""
