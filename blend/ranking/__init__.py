"""Top-N lists: candidates from ranking members, a blend that orders them, and the figures that judge lists."""
