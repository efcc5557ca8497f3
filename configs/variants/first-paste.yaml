# The first paste only.
mixer::second: null
