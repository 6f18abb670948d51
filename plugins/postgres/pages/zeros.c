#include "plugins/postgres/pages/zeros.h"

#include "plugins/postgres/pages/change.h"

bool may_have_zeros(Relation index) {
  MetaPage page;
  read_meta_page(index, &page);
  return !keeps_blanks(&page.meta) && page.meta.shape.metric == GPUANN_METRIC_COSINE &&
         page.zeros.none_at != page.meta.clock;
}

ItemPointerData read_zero_example(Relation index) {
  MetaPage page;
  read_meta_page(index, &page);
  return page.zeros.example;
}

static ZeroNote* change_note(Change* change) { return &change_whole_meta_page(change)->zeros; }

void note_zero(Relation index, const ItemPointerData* tid) {
  const ItemPointerData example = read_zero_example(index);
  if (ItemPointerIsValid(&example)) return;
  Change change = begin_change(index);
  *change_note(&change) = (ZeroNote){.example = *tid};
  finish_change(&change);
}

void forget_zero_example(Relation index) {
  Change change = begin_change(index);
  ItemPointerSetInvalid(&change_note(&change)->example);
  finish_change(&change);
}

void note_no_zeros(Relation index) {
  Change change = begin_change(index);
  ZeroNote* note = change_note(&change);
  if (!ItemPointerIsValid(&note->example)) note->none_at = change.meta_page->meta.clock;
  finish_change(&change);
}
