"""What an IFRT program moves between devices."""
