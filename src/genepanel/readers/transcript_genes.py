"""The gene of each transcript, from a GTF, a GFF3 or a table."""

from contextlib import ExitStack
from pathlib import Path

from genepanel.data.reference import column_key
from genepanel.genes.records import ensembl_id
from genepanel.readers.features import SYMBOL_COLUMNS
from genepanel.readers.gene_sources import feature_joiner
from genepanel.readers.gene_table import HEADERS, TRANSCRIPT
from genepanel.readers.table import open_unpacked, read_tables

COLUMNS = (
    (*HEADERS["transcript"], "targetid"),
    (*SYMBOL_COLUMNS, "gene", "extgene"),
    ("genestableid", "geneid", "ensemblgeneid", "ensgene"),
    ("transcripttype", "transcriptbiotype", "biotype"),
)


def read_transcript_genes(path: Path) -> dict[str, tuple[str, str, str]]:
    """From a transcript's ID to a symbol, an Ensembl gene ID and a biotype. Empty if the file lists no transcripts."""
    if joiner := feature_joiner(path):
        from genepanel.readers.formats.gene_models import gff3_transcripts, gtf_transcripts  # oxbow is slow to import

        with ExitStack() as opened:
            read = gff3_transcripts if joiner == b"=" else gtf_transcripts
            return read(lambda: opened.enter_context(open_unpacked(path)), path.name)
    rows = (cells for _, cells in read_tables(path)[0].rows())
    for header in rows:
        if len(header) > 1 and TRANSCRIPT.match(header[0]):  # the t2g.txt of kallisto and salmon
            padded = ([*cells, "", ""] for cells in (header, *rows))
            return {cells[0]: (cells[2], ensembl_id(cells[1]), "") for cells in padded}
        keys = [column_key(cell) for cell in header]
        places = [next((keys.index(key) for key in own if key in keys), -1) for own in COLUMNS]
        if places[0] >= 0:
            fields = ([cells[place].strip() if 0 <= place < len(cells) else "" for place in places] for cells in rows)
            return {transcript: (symbol, ensembl_id(id), biotype) for transcript, symbol, id, biotype in fields}
    return {}
