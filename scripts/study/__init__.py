"""From masks to a reviewed table: each scan's best mask, its volumes, and the reviewer's marks."""
