"""What released versions promised, and the programs that recorded it."""
