"""Members that rank items: each gives a score, where the other members give a rating."""
