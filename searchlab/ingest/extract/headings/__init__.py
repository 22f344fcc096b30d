"""Where the headings and definitions of a text are. Each finder takes linear time."""
