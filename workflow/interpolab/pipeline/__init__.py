"""What a run consists of: the keys, files and jobs of its figures, and all that is checked before a job."""
