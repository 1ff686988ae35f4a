"""The objective of ranking items: its probes, its blends and the quality of its lists."""
