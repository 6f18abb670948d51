"""Editing the metapage of `items_index`, as to stand for what release 1.0 wrote."""

import numpy as np
from pg_support import PAGE_WORDS

# As words of the page.
VERSION, ROW_COUNT, PAGE_COUNT, BLANKS = 7, 12, 17, 548


def rewrite_metapage(db, edit, index="items_index"):
    with db.files_at_rest(index) as [file]:
        edit(np.memmap(file, np.uint32)[:PAGE_WORDS])
    db.run("SELECT * FROM gpuann_indexes")
    db.take_warnings()  # of the checksum


def turn_into_format_1(db, index="items_index"):
    """Of an index that has no zero vectors."""

    def edit(page):
        page[VERSION] = 1
        page[BLANKS : BLANKS + 4] = 0

    rewrite_metapage(db, edit, index)
    with db.connection.transaction(force_rollback=True):  # has the checksum mended
        db.run("INSERT INTO items (id, embedding) SELECT id, embedding FROM items WHERE id = 6")
