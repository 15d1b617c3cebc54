"""Times the server and its peers on the same files. See docs/performance.md."""
