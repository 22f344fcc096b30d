"""Video files: their frames, shots and subtitles. Start at video_reader.py."""
