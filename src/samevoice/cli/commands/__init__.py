"""One module a group of commands. Each defines `app`, and imports heavy code only when a command runs."""
