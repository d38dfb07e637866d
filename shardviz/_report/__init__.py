"""Runs the compiler, collects what it wrote, and presents the analyses as a `Report`."""
