"""Sources of audio: stations, sound cards, files and others. To add one, see `source.Source`."""
