"""From a user's files to their text: folders, archives, and one reader for each format."""
