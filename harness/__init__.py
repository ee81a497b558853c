"""All that knows dsh itself: its home, its command line, its output and its gateway."""
