"""What is wrong with a model, and how sure that is. Pure functions: nothing here touches a file."""
