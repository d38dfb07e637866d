"""A real run's profile: read from JAX's files, laid on a report, and used to fit the hardware's figures."""
