"""Long jobs: folders and videos in a stream, resumed after a stop, on threads or on a cluster."""
