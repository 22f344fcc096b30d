"""Notice which files of a source have changed, without reading any."""
