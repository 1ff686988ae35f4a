"""Members that predict a user's or an item's factors from its attributes, and so can answer for a new one."""
