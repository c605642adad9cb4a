"""All accounting of time and memory, behind one clock."""
