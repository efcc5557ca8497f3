"""From a stored model and scans to label maps, confidence, and what to label next."""
