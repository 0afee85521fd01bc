"""What a user's machine runs to find, read and move studies, in a folder or on a cluster."""
