"""Raw columns become positions, numbers and times. Python looks at each distinct value once, never at each row."""
