"""From files and AnnData objects to references, metadata and gene lists."""
