# The second paste only.
mixer::first: null
