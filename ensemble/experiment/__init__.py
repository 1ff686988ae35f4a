"""What an experiment is: its file, its keys, its targets, and the presets that write one."""
