"""One module for each command, named after it and holding its `app`."""
