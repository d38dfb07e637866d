"""Turns a change into an edit of the user's source, and runs the edited source before it is shown."""
