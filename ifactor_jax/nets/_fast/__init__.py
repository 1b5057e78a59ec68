"""Code that exists only for speed. Each piece gives the results of its plain counterpart."""
