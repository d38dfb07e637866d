"""A seeded generator of programs with one mistake in an annotation. The programs are model-written."""
