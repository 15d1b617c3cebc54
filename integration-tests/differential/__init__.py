"""Generated expressions, answered by Spark and by the server."""
