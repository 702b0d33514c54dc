"""What was flown: files, tags and cameras."""
