"""What other tools take: order tables, codebooks, rounds and imputed expression."""
