# Neither paste.
mixer::first: null
mixer::second: null
