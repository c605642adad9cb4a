"""From the user's files to numbered rows and their splits."""
